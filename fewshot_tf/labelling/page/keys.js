// The keys, and the dialog that lists them.

import { KEYS } from "./classes.js";
import { $, element } from "./dom.js";

/** By section: what a key does in words, its caps, and the action of each `event.key`. */
const SECTIONS = {
  Label: [
    ["Give one of the first ten classes", ["1", "…", "0"], {}],
    ["Find a class, or name a new one", ["L"], { l: "choose", "/": "choose" }],
    ["Accept the guess", ["Enter"], { enter: "accept" }],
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
    ["Map", ["M"], { m: "map" }],
    ["Doubtful, unfamiliar", ["D", "U"], { d: "doubtful", u: "unfamiliar" }],
    ["All pictures", ["G"], { g: "all" }],
    ["A class by name", ["C"], { c: "findClass" }],
    ["The next or previous class", ["J", "K"], { j: "nextClass", k: "previousClass" }],
    ["Its guesses, or its labels", ["T"], { t: "otherTab" }],
    ["Rename, merge or remove it", ["E"], { e: "edit" }],
    ["A new class", ["+"], { "+": "newClass", "?": "help" }],
  ],
};
const ACTIONS = Object.assign(
  {},
  ...Object.values(SECTIONS)
    .flat()
    .map((row) => row[2]),
);
const REPEATABLE = ["left", "right", "up", "down", "smaller", "larger"];

export function listenToKeys(act, giveClass) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.closest("input, dialog:not(#viewer)") || $("dialog[open]:not(#viewer)");
    const isPressing = event.target.closest("button, a") && ["Enter", " "].includes(event.key);
    if (isTyping || isPressing || event.altKey || event.defaultPrevented) return;
    const key = (event.ctrlKey || event.metaKey ? "ctrl+" : "") + event.key.toLowerCase();
    const action = ACTIONS[key] === "undo" && event.shiftKey ? "redo" : ACTIONS[key];
    // By its place too, since the top row of some keyboards has its digits under Shift.
    const digit =
      !action && !key.startsWith("ctrl+") && (/^\d$/.exec(key) ?? /(?<=^Digit)\d/.exec(event.code))?.[0];
    if ((!action && !digit) || (key === "escape" && $("#viewer").open)) return;
    event.preventDefault();
    if (event.repeat && !REPEATABLE.includes(action)) return;
    if (digit) giveClass(KEYS.indexOf(digit));
    else act(action, event);
  });
}

$("#help .columns").append(
  ...Object.entries(SECTIONS).map(([title, rows]) => {
    const row = ([words, caps]) =>
      element(
        "div",
        { class: "line" },
        words,
        element("span", { class: "keys" }, ...caps.map((cap) => element("kbd", {}, cap))),
      );
    return element("section", {}, element("h3", {}, title), ...rows.map(row));
  }),
);
