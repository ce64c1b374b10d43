// The keys, and the dialog that lists them.

import { $, element } from "./dom.js";

/** By section: what a key does in words, its caps, and the action of each `event.key`. */
const SECTIONS = {
  Label: [
    ["Give the class that has this key", ["1", "…", "0"], {}],
    ["Find a class, or name a new one", ["L"], { l: "choose", "/": "choose" }],
    ["Accept the guess, or keep a doubted label", ["Enter"], { enter: "accept" }],
    ["Accept every guess shown", ["A"], { a: "acceptAll" }],
    ["None of the classes", ["X"], { x: "none" }],
    ["Clear the label", ["⌫"], { backspace: "clear", delete: "clear" }],
    ["Undo", ["Z"], { z: "undo", "ctrl+z": "undo" }],
    ["Redo", ["Y"], { y: "redo", "ctrl+y": "redo" }],
    ["Finish", ["F"], { f: "finish" }],
  ],
  "Move and select": [
    [
      "Move",
      ["←", "↑", "↓", "→"],
      { arrowleft: "left", arrowright: "right", arrowup: "up", arrowdown: "down" },
    ],
    ["Select one", ["Space"], { " ": "toggle" }],
    ["Select while moving", ["Shift", "→"], {}],
    ["Select all shown", ["Ctrl", "A"], { "ctrl+a": "selectAll" }],
    ["Select none", ["Esc"], { escape: "selectNone" }],
    [
      "Next or previous pictures",
      ["N", "P"],
      { n: "next", pagedown: "next", p: "previous", pageup: "previous" },
    ],
    ["Choose the pictures afresh", ["R"], { r: "reload" }],
    ["Smaller or larger", [",", "."], { ",": "smaller", ".": "larger" }],
    ["Look closer, with the heat map", ["V", "H"], { v: "view", h: "heat" }],
  ],
  "Go to": [
    ["Suggested", ["S"], { s: "suggested" }],
    ["Map, with the outlined picture marked", ["M"], { m: "map" }],
    ["Doubtful, unfamiliar", ["D", "U"], { d: "doubtful", u: "unfamiliar" }],
    ["All pictures", ["G"], { g: "all" }],
    ["A class by name", ["C"], { c: "findClass" }],
    ["The next or previous class", ["J", "K"], { j: "nextClass", k: "previousClass" }],
    ["Its guesses, or its labels", ["T"], { t: "otherTab" }],
    ["Rename, merge or remove it, or change its key", ["E"], { e: "edit" }],
    ["A new class", ["+"], { "+": "newClass" }],
    ["This list", ["?"], { "?": "help" }],
  ],
};
const ROWS = Object.values(SECTIONS).flat();
const ACTIONS = Object.fromEntries(ROWS.flatMap(([, , actions]) => Object.entries(actions)));
const REPEATABLE = ["left", "right", "up", "down", "smaller", "larger"];

/** By its place too, since the top row of some keyboards has its digits under Shift. */
function digitOf(event) {
  if (event.ctrlKey || event.metaKey) return null;
  return /^\d$/.test(event.key) ? event.key : /^Digit(\d)$/.exec(event.code)?.[1];
}

function actionOf(event) {
  const action = ACTIONS[(event.ctrlKey || event.metaKey ? "ctrl+" : "") + event.key.toLowerCase()];
  return action === "undo" && event.shiftKey ? "redo" : action;
}

export function listenToKeys(act, giveClass) {
  addEventListener("keydown", (event) => {
    const isTyping = $("dialog[open]:not(#viewer)");
    const isPressing = event.target.closest("button, a") && ["Enter", " "].includes(event.key);
    const isClosingViewer = event.key === "Escape" && $("#viewer").open;
    if (isTyping || isPressing || isClosingViewer || event.altKey || event.defaultPrevented) return;
    const action = actionOf(event);
    const digit = digitOf(event);
    if (!action && !digit) return;
    event.preventDefault();
    if (event.repeat && !REPEATABLE.includes(action)) return;
    if (action) act(action, event);
    else giveClass(digit);
  });
}

function helpRow([words, caps]) {
  const keys = element("span", { class: "keys" }, ...caps.map((cap) => element("kbd", {}, cap)));
  return element("div", { class: "line" }, words, keys);
}

for (const [title, rows] of Object.entries(SECTIONS)) {
  $("#help .columns").append(element("section", {}, element("h3", {}, title), ...rows.map(helpRow)));
}
