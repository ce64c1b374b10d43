// Saving the classifier, the table and the sorted copies.

import { $, counted, draw, element, number, toast } from "./dom.js";
import { call, inTurn, state } from "./server.js";

const dialog = $("#finish");
const copiesBox = $("#finish-copies");
const saveButton = $("#finish-save");
const quitButton = $("#finish-quit");
const text = (...parts) => element("p", {}, ...parts);
const code = (words) => element("code", {}, words);
const alarm = (words) => element("p", { class: "alarm" }, words);
const caution = (words) => element("p", { class: "caution" }, words);
/** What saving would write and lose, as the server last said. */
let plan = null;
let plannedVersion;
let hasAsked = false;

export function openFinish() {
  copiesBox.checked = state.summary.finishing.with_copies;
  plan = null;
  plannedVersion = null;
  hasAsked = false;
  dialog.showModal();
  drawFinish();
}

export function drawFinish() {
  if (!dialog.open) return;
  const { finishing, waiting, named_only } = state.summary;
  const result = hasAsked && !finishing.stage && !finishing.error && finishing.result;
  if (!result && !finishing.stage) fetchPlan();
  const maySave = !result && !plan?.refusal;
  $("#finish-title").textContent = result ? "Saved" : "Finish";
  $("#finish .check").hidden = !maySave || Boolean(finishing.stage);
  draw($("#finish .check span"), finishing.copies, () => [
    "Also copy each picture into its class's folder in ",
    code(finishing.copies),
  ]);
  draw($("#finish-text"), [finishing, result, plan, waiting, named_only], () => {
    if (result) return outcome(finishing, result);
    if (finishing.stage) return progress(finishing.stage, waiting);
    return plan ? proposal(finishing) : [];
  });
  saveButton.hidden = !maySave;
  saveButton.ariaDisabled = Boolean(finishing.stage);
  saveButton.textContent = plan?.losses.length ? "Save all the same" : "Save";
  const hasJustSaved = result && quitButton.hidden;
  quitButton.hidden = !result;
  if (hasJustSaved) quitButton.focus();
  // A hidden button loses the focus, and the keys would then reach nothing.
  if (!result && !maySave) $("#finish [data-close]").focus();
}

function fetchPlan() {
  if (plannedVersion === state.summary.version) return;
  plannedVersion = state.summary.version;
  inTurn(async () => {
    const hadLosses = plan?.losses.length;
    plan = await call("plan");
    // Enter, pressed out of habit, must not agree to a loss.
    if (plan.losses.length && !hadLosses) $("#finish [data-close]").focus();
    drawFinish();
  }).catch(() => {}); // the next summary tries again
}

function proposal({ out, error }) {
  const { refusal, losses, classes, given, guessed } = plan;
  if (refusal) return [alarm(refusal), text("Your labels are saved as you go.")];
  const [unseen] = state.summary.named_only;
  const table = `a table of your ${counted(given, "label")} and of its guesses for the other ${number(guessed)}`;
  return [
    text(`This saves a classifier of ${counted(classes, "class", "classes")} in `, code(out), `, with ${table}.`),
    ...losses.map(caution),
    unseen && caution(`${unseen} has no example yet, so the classifier would call nothing unknown.`),
    text("Your pictures stay as they are, and you can label more afterwards."),
    error && alarm(error),
  ];
}

function progress(stage, waiting) {
  const words = waiting ? `Embedding the last ${counted(waiting, "picture")}…` : `${stage}…`;
  return [text(words), element("progress")];
}

function outcome({ out, command, copies }, result) {
  const { classes, accuracy, interval, given, guessed, table, warnings } = result;
  const range = interval?.map(Math.round).join(" to ");
  const estimate = interval ? ` Its estimated accuracy is ${Math.round(accuracy)}% (95% interval ${range}).` : "";
  return [
    text(`The classifier of ${counted(classes, "class", "classes")} is in `, code(out), `.${estimate}`),
    text(`${number(given)} given and ${number(guessed)} guessed labels are in `, code(table), "."),
    result.copies && text("The sorted copies are in ", code(copies), "."),
    ...warnings.map(caution),
    text("To label other pictures: ", code(command)),
  ];
}

/** The server saves only if these are still all the losses, so nothing is lost that was not shown. */
async function save() {
  if (state.summary.finishing.stage) return;
  const request = { copies: copiesBox.checked, losses: plan?.losses ?? [] };
  try {
    await inTurn(() => call("finish", request));
    hasAsked = true;
  } catch (error) {
    plannedVersion = null;
    toast(error.message, true);
  }
  drawFinish();
}

saveButton.addEventListener("click", save);
quitButton.addEventListener("click", () => call("quit").finally(() => dialog.close()));
