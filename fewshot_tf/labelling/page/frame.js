// All that surrounds the pictures: the sidebar, the header, the tools and the dock.

import { allClasses, KEYS, keyCap, tinted } from "./classes.js";
import { $, counted, draw, element, nameOf, number } from "./dom.js";
import { state } from "./server.js";
import { acceptable, embeddedCount, remaining, sheet, targets } from "./sheet.js";
import { addressOf, VIEWS } from "./views.js";

const OFFLINE =
  "The server has stopped. Every label that was shown is saved. Run the same command again, and this page goes on.";
const FINISHED = "Everything is saved, and the server has stopped. You can close this page.";

export function drawFrame(labelAs) {
  const { summary, isOnline } = state;
  document.title = `${summary.heap} · labels`;
  document.body.classList.toggle("offline", !isOnline);
  say("#offline", isOnline ? "" : summary.finishing.result ? FINISHED : OFFLINE);
  $("#offline").classList.toggle("finished", Boolean(summary.finishing.result));
  say("#heap", summary.heap);
  say("#size", `${number(summary.labelled)} of ${number(summary.pictures)} labelled`);
  drawLinks(summary, sheet.view);
  drawEmbedding(summary);
  drawAccuracy(summary);
  drawHeader(summary, sheet.view);
  drawTools(summary, sheet.view);
  drawDock(summary, labelAs);
}

/** An element with nothing to say is hidden. */
function say(selector, text) {
  const shown = $(selector);
  if (shown.textContent !== text) shown.textContent = text;
  shown.hidden = !text;
}

const link = (address, isCurrent) => ({ href: `#${address}`, "aria-current": isCurrent ? "page" : null });

function drawLinks({ counts, classes }, view) {
  const listed = Object.entries(VIEWS).filter(([kind, one]) => one.key || (one.isOptional && counts[kind]));
  draw($("#views"), [counts, view.kind], () =>
    listed.map(([kind, { title, key }]) => {
      const count = element(
        "span",
        { class: kind === "doubtful" ? "count caution" : "count" },
        number(counts[kind] ?? 0),
      );
      return element(
        "a",
        link(kind, kind === view.kind),
        element("kbd", {}, key ?? "·"),
        title,
        counts[kind] && count,
      );
    }),
  );
  draw($("#classes"), [classes, view.own?.number], () =>
    allClasses().map((one) => {
      const count = element(
        "span",
        { class: "count" },
        element("b", {}, number(one.given)),
        ` + ${number(one.guessed)}`,
      );
      return tinted(
        "a",
        one,
        link(addressOf(one), one.number === view.own?.number),
        keyCap(one),
        nameOf(one.name),
        count,
      );
    }),
  );
}

function drawEmbedding({ loading, waiting, pictures, seconds, backbone, advice, absent }) {
  $("#embedding").hidden = !loading && !waiting;
  say(
    "#embedding-text",
    loading ? `Loading ${backbone}…` : `Embedded ${number(pictures - waiting)} of ${number(pictures)}`,
  );
  say(
    "#embedding-left",
    !seconds ? "" : seconds < 90 ? `${Math.ceil(seconds / 5) * 5} s` : `${Math.round(seconds / 60)} min`,
  );
  say("#advice", advice || "You can label meanwhile.");
  if (loading) $("#embedding-bar").removeAttribute("value");
  else $("#embedding-bar").value = 1 - waiting / pictures;
  say(
    "#absent",
    absent ? `Labels are also kept for ${counted(absent, "picture")} that left the folder.` : "",
  );
}

function drawAccuracy({ accuracy, interval, guessing, fitting, version }) {
  const [low, high] = interval ?? [0, 0];
  const waitsFor = guessing
    ? "It needs ten labels, in classes of two or more."
    : "Guesses begin with two classes.";
  say("#accuracy", interval ? `${Math.round(accuracy)}%` : "–");
  say(
    "#interval",
    interval ? `95% interval ${Math.round(low)} to ${Math.round(high)}, on your labels` : waitsFor,
  );
  $("#accuracy").ariaBusy =
    fitting || sheet.isLoading || (sheet.version !== version && sheet.view.kind !== "map");
  $("#meter").classList.toggle("unknown", !interval);
  for (const [name, value] of Object.entries({ low, high, at: accuracy }))
    $("#meter").style.setProperty(`--${name}`, `${value}%`);
}

function drawHeader(summary, view) {
  const isFirst = view.kind === "suggested" && !summary.classes.length;
  say("#title", view.title);
  say(
    "#hint",
    isFirst
      ? "Press L to name the outlined picture's class. Click or press Space to pick several first."
      : view.hint,
  );
  $("#hint").title = $("#hint").textContent;
  for (const way of ["undo", "redo"])
    Object.assign($(`#${way}`), { disabled: !summary[way], title: summary[way]?.title ?? "" });
}

function drawTools(summary, { kind, own, empty = [] }) {
  const { cards, start, isLoading, chosenFrom, version } = sheet;
  const end = start + cards.length;
  const isSuggested = kind === "suggested";
  $("#tools").hidden = $("#dock").hidden = $("#grid").hidden = kind === "map";
  $("#tabs").hidden = $("#edit").hidden = !own;
  draw($("#tabs"), [kind, own], () =>
    Object.entries(own ? { guessed: "To check", given: "Labelled" } : {}).map(([tab, title]) =>
      element(
        "a",
        { ...link(`${tab}/${own.number}`, tab === kind), title: "T switches" },
        `${title} ${number(own[tab])}`,
      ),
    ),
  );
  const hasGrown =
    embeddedCount() > 2 * chosenFrom + cards.length ||
    (embeddedCount() > 1.2 * chosenFrom && !summary.waiting);
  $("#fresher").hidden = !isSuggested || isLoading || !cards.length || !hasGrown;
  const done = cards.filter((card) => card.label !== null).length;
  const range = isSuggested
    ? `${done} of ${cards.length} done`
    : `${number(start + 1)}–${number(end)} of ${number(end + remaining())}`;
  $("#range").textContent = cards.length ? range : "";
  $("#accept-all").hidden = !acceptable().length;
  say("#accept-all span", `Accept ${counted(acceptable().length, "guess", "guesses")}`);
  $("#previous").hidden = isSuggested;
  $("#previous").disabled = !start;
  say("#next span", isSuggested ? "Skip these" : "Next");
  $("#next").disabled = !cards.length || !remaining();
  $("#empty").hidden = Boolean(cards.length) || kind === "map";
  const words = !version
    ? []
    : summary.loading && !summary.guessing && kind !== "suggested"
      ? ["", "The classifier is loading…"]
      : empty;
  draw($("#empty"), words, () => [element("h2", {}, words[0]), element("p", {}, words[1])]);
}

function drawDock({ classes }, labelAs) {
  say("#target", sheet.selected.size ? `Label ${sheet.selected.size} as` : "Label it as");
  say("#other span", classes.length ? "Another class…" : "Name a class…");
  const keyed = allClasses().filter((one) => one.number < KEYS.length);
  draw(
    $("#chips"),
    keyed.map((one) => [one.name, one.number]),
    () =>
      keyed.map((one) =>
        tinted("button", one, { onclick: () => labelAs(one.name) }, keyCap(one), nameOf(one.name)),
      ),
  );
  for (const button of $("#dock").querySelectorAll("button")) button.disabled = !targets().length;
}
