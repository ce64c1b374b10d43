// Saving the classifier, the table and the sorted copies.

import { $, counted, draw, element, number, toast } from "./dom.js";
import { call, inTurn, state } from "./server.js";

const dialog = $("#finish");
const copies = $("#finish-copies");
const text = (...parts) => element("p", {}, ...parts);
const code = (words) => element("code", {}, words);
const alarm = (words) => element("p", { class: "alarm" }, words);
let hasAsked = false;

export function openFinish() {
  copies.checked = state.summary.finishing.with_copies;
  hasAsked = false;
  dialog.showModal();
  drawFinish();
}

export function drawFinish() {
  if (!dialog.open) return;
  const { finishing, classes, labelled, pictures, waiting } = state.summary;
  const result = hasAsked && !finishing.stage && !finishing.error && finishing.result;
  const learnt = classes.filter((one) => one.given).length;
  $("#finish-title").textContent = result ? "Saved" : "Finish";
  $("#finish .check").hidden = Boolean(result || finishing.stage) || learnt < 2;
  draw($("#finish .check span"), finishing.copies, () => [
    "Also copy each picture into its class's folder in ",
    code(finishing.copies),
  ]);
  draw($("#finish-text"), [finishing, result, learnt, labelled, pictures, waiting], () => {
    if (result) return outcome(finishing, result);
    if (finishing.stage)
      return [
        text(waiting ? `Embedding the last ${counted(waiting, "picture")}…` : `${finishing.stage}…`),
        element("progress"),
      ];
    if (learnt < 2)
      return [text("A classifier needs labelled pictures of two classes. Your labels are saved as you go.")];
    return [
      text(
        `This saves a classifier of ${learnt} classes in `,
        code(finishing.out),
        `, with a table of your ${counted(labelled, "label")} and of its guesses for the other ${number(pictures - labelled)}.`,
      ),
      text("Your pictures stay as they are, and you can label more afterwards."),
      finishing.error && alarm(finishing.error),
    ];
  });
  const [save, quit] = [$("#finish-save"), $("#finish-quit")];
  const wasHidden = quit.hidden;
  save.hidden = Boolean(result) || learnt < 2;
  save.ariaDisabled = Boolean(finishing.stage);
  quit.hidden = !result;
  if (wasHidden && result) quit.focus();
}

function outcome(
  { out, command, copies },
  { classes, accuracy, interval, given, guessed, table, warnings, copies: hasCopies },
) {
  const estimate = interval
    ? ` Its estimated accuracy is ${Math.round(accuracy)}% (95% interval ${interval.map(Math.round).join(" to ")}).`
    : "";
  return [
    text(`The classifier of ${classes} classes is in `, code(out), `.${estimate}`),
    text(`${number(given)} given and ${number(guessed)} guessed labels are in `, code(table), "."),
    hasCopies && text("The sorted copies are in ", code(copies), "."),
    ...warnings.map((warning) => element("p", { class: "caution" }, warning)),
    text("To label other pictures: ", code(command)),
  ];
}

$("#finish-save").addEventListener("click", () => {
  if (state.summary.finishing.stage) return;
  inTurn(() => call("finish", { copies: copies.checked })).then(
    () => {
      hasAsked = true;
      drawFinish();
    },
    (error) => toast(error.message, true),
  );
});
$("#finish-quit").addEventListener("click", () => call("quit").finally(() => dialog.close()));
