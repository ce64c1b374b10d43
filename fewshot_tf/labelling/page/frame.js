// All that surrounds the pictures: the sidebar, the header, the tools and the dock.

import { allClasses, classWithKey, KEYS, keyCap, tinted } from "./classes.js";
import { $, counted, draw, element, nameOf, number } from "./dom.js";
import { state } from "./server.js";
import { embeddedCount, sheet, targets } from "./sheet.js";
import { acceptable } from "./steps.js";
import { addressOf, VIEWS } from "./views.js";

const OFFLINE =
  "The server has stopped. Every label that was shown is saved. Run the same command again, and this page goes on.";
const FINISHED = "Everything is saved, and the server has stopped. You can close this page.";
const FIRST_HINT = "Press L to name the outlined picture's class. Click or press Space to pick several first.";
const FIRST_HINT_WITH_NAMES = "Press L to name the outlined picture's class, or + to name classes and get guesses.";

export function drawFrame() {
  const { summary } = state;
  document.title = `${summary.heap} · labels`;
  say("#heap", summary.heap);
  say("#size", `${number(summary.labelled)} of ${number(summary.pictures)} labelled`);
  drawNotices(summary, state.isOnline);
  drawViewLinks(summary.counts, sheet.view);
  drawClassLinks(sheet.view);
  drawEmbedding(summary);
  drawAccuracy(summary);
  drawHeader(summary, sheet.view);
  drawTabs(sheet.view);
  drawTools(summary, sheet.view);
  drawEmptiness(summary, sheet.view);
  drawDock(summary);
}

/** An element with nothing to say is hidden. */
function say(selector, text) {
  const shown = $(selector);
  if (shown.textContent !== text) shown.textContent = text;
  shown.hidden = !text;
}

const link = (address, isCurrent) => ({ href: `#${address}`, "aria-current": isCurrent ? "page" : null });

function drawNotices({ finishing, notices, absent }, isOnline) {
  const whyOffline = finishing.result ? FINISHED : OFFLINE;
  document.body.classList.toggle("offline", !isOnline);
  say("#offline", isOnline ? "" : whyOffline);
  $("#offline").classList.toggle("finished", Boolean(finishing.result));
  say("#notice", isOnline ? notices.join(" ") : "");
  say("#absent", absent ? `Labels are also kept for ${counted(absent, "picture")} that left the folder.` : "");
}

function drawViewLinks(counts, view) {
  const viewLink = ([kind, { title, key }]) => {
    const style = kind === "doubtful" ? "count caution" : "count";
    const count = counts[kind] && element("span", { class: style }, number(counts[kind]));
    return element("a", link(kind, kind === view.kind), element("kbd", {}, key ?? "·"), title, count);
  };
  const listed = Object.entries(VIEWS).filter(([kind, { key, isOptional }]) => key || (isOptional && counts[kind]));
  draw($("#views"), [counts, view.kind], () => listed.map(viewLink));
}

function drawClassLinks(view) {
  const current = view.pictureClass?.number;
  const classLink = (pictureClass) => {
    const { name, given, guessed } = pictureClass;
    const count = element("span", { class: "count" }, element("b", {}, number(given)), ` + ${number(guessed)}`);
    const properties = link(addressOf(pictureClass), pictureClass.number === current);
    return tinted("a", pictureClass, properties, keyCap(pictureClass), nameOf(name), count);
  };
  draw($("#classes"), [allClasses(), current], () => allClasses().map(classLink));
}

function duration(seconds) {
  return seconds < 90 ? `${Math.ceil(seconds / 5) * 5} s` : `${Math.round(seconds / 60)} min`;
}

function drawEmbedding({ loading, reading_names, waiting, pictures, seconds, backbone, advice }) {
  let doing = `Embedded ${number(pictures - waiting)} of ${number(pictures)}`;
  if (reading_names) doing = "Reading the classes' names…";
  if (loading) doing = `Loading ${backbone}…`;
  $("#embedding").hidden = !loading && !reading_names && !waiting;
  say("#embedding-text", doing);
  say("#embedding-left", seconds ? duration(seconds) : "");
  say("#advice", advice || "You can label meanwhile.");
  if (loading || !waiting) $("#embedding-bar").removeAttribute("value");
  else $("#embedding-bar").value = 1 - waiting / pictures;
}

function drawAccuracy({ accuracy, interval, guessing, named_only, fitting, version }) {
  const [low, high] = interval ?? [0, 0];
  let words = "Guesses begin with two classes.";
  if (guessing) words = "It needs ten labels of your own, in classes of two or more.";
  if (named_only.length) words = `It needs an example of every class, and ${named_only[0]} has none.`;
  if (interval) words = `95% interval ${Math.round(low)} to ${Math.round(high)}, on your labels`;
  say("#accuracy", interval ? `${Math.round(accuracy)}%` : "–");
  say("#interval", words);
  const isBehind = sheet.version !== version && sheet.view.kind !== "map";
  $("#accuracy").ariaBusy = fitting || sheet.isLoading || isBehind;
  $("#meter").classList.toggle("unknown", !interval);
  for (const [name, value] of Object.entries({ low, high, at: accuracy })) {
    $("#meter").style.setProperty(`--${name}`, `${value}%`);
  }
}

function drawHeader(summary, view) {
  const isFirst = view.kind === "suggested" && !summary.classes.length;
  const firstHint = summary.reads_names ? FIRST_HINT_WITH_NAMES : FIRST_HINT;
  say("#title", view.title);
  say("#hint", isFirst ? firstHint : view.hint);
  $("#hint").title = $("#hint").textContent;
  for (const way of ["undo", "redo"]) {
    $(`#${way}`).disabled = !summary[way];
    $(`#${way}`).title = summary[way]?.title ?? "";
  }
}

function drawTabs({ kind, pictureClass }) {
  $("#tabs").hidden = !pictureClass;
  $("#edit").hidden = !pictureClass;
  if (!pictureClass) return;
  const tab = (list, title) => {
    const properties = { ...link(`${list}/${pictureClass.number}`, list === kind), title: "T switches" };
    return element("a", properties, `${title} ${number(pictureClass[list])}`);
  };
  draw($("#tabs"), [kind, pictureClass], () => [tab("guessed", "To check"), tab("given", "Labelled")]);
}

function drawTools(summary, { kind }) {
  const { cards, earlier, remaining, isLoading, chosenFrom } = sheet;
  const isSuggested = kind === "suggested";
  for (const part of ["#tools", "#dock", "#grid"]) $(part).hidden = kind === "map";
  const hasDoubled = embeddedCount() > 2 * chosenFrom + cards.length;
  const hasGrownAndEnded = embeddedCount() > 1.2 * chosenFrom && !summary.waiting;
  $("#fresher").hidden = !isSuggested || isLoading || !cards.length || !(hasDoubled || hasGrownAndEnded);
  $("#range").textContent = cards.length ? rangeWords(isSuggested) : "";
  $("#accept-all").hidden = !acceptable().length;
  say("#accept-all span", `Accept ${counted(acceptable().length, "guess", "guesses")}`);
  $("#previous").disabled = !earlier.length;
  say("#next span", isSuggested ? "Skip these" : "Next");
  $("#next").disabled = !cards.length || !(remaining || isSuggested);
}

function rangeWords(isSuggested) {
  const { cards, earlier, remaining } = sheet;
  if (isSuggested) return `${cards.filter((card) => card.label !== null).length} of ${cards.length} done`;
  const before = earlier.reduce((count, ids) => count + ids.length, 0);
  const last = before + cards.length;
  return `${number(before + 1)}–${number(last)} of ${number(last + remaining)}`;
}

function drawEmptiness({ loading }, { kind, empty = [] }) {
  $("#empty").hidden = sheet.cards.length > 0 || kind === "map";
  let words = empty;
  if (loading && kind !== "suggested") words = ["", "The classifier is loading…"];
  if (!sheet.version) words = [];
  draw($("#empty"), words, () => [element("h2", {}, words[0]), element("p", {}, words[1])]);
}

function drawDock({ classes }) {
  say("#target", sheet.selected.size ? `Label ${sheet.selected.size} as` : "Label it as");
  say("#other span", classes.length ? "Another class…" : "Name a class…");
  const chip = (pictureClass) => {
    const { name } = pictureClass;
    return tinted("button", pictureClass, { "data-label": name }, keyCap(pictureClass), nameOf(name));
  };
  const keyed = KEYS.map(classWithKey).filter(Boolean);
  const looks = keyed.map(({ name, key, number }) => [name, key, number]);
  draw($("#chips"), looks, () => keyed.map(chip));
  for (const button of $("#dock").querySelectorAll("button")) button.disabled = !targets().length;
}
