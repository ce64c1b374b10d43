// Choosing a class by typing its name, or making one.

import { allClasses, keyCap, tinted } from "./classes.js";
import { $, element, nameOf } from "./dom.js";
import { matches, tidied } from "./matching.js";

const MOST_SHOWN = 60;
const NOTHING = -1;
const dialog = $("#palette");
const input = $("#palette input");
const list = $("#palette-options");
const question = $("#palette-question");
let request;
let options = [];
let marked = NOTHING;

/** `choose` is given the name, and whether that is new. `first` names the class to put on top. */
export function openPalette({ title, picture, first, mayFind = true, mayMake = true, choose }) {
  request = { first, mayFind, mayMake, choose };
  $("#palette-title").replaceChildren(picture ? element("img", { src: picture, alt: "" }) : "", title);
  input.value = "";
  if (!mayMake) input.placeholder = "Find a class";
  else if (mayFind && allClasses().length) input.placeholder = "Find a class, or name a new one";
  else input.placeholder = "The class's name";
  dialog.showModal();
  filter();
}

function filter() {
  const typed = tidied(input.value);
  const classes = request.mayFind ? allClasses() : [];
  question.hidden = true;
  if (!typed) {
    const isFirst = ({ name }) => name === request.first;
    options = classes.toSorted((a, b) => isFirst(b) - isFirst(a)).slice(0, MOST_SHOWN);
    return mark(classes.some(isFirst) || !request.mayMake ? 0 : NOTHING);
  }
  const { likely, unlikely, isClear } = matches(classes, typed);
  const mayBeNew = request.mayMake && !classes.some(({ name }) => name === typed);
  const newClass = mayBeNew ? [{ name: typed, isNew: true }] : [];
  options = [...likely.slice(0, MOST_SHOWN), ...newClass, ...unlikely.slice(0, MOST_SHOWN)];
  mark(isClear || !request.mayMake ? 0 : NOTHING);
}

function mark(place) {
  marked = place;
  list.replaceChildren(...options.map(optionRow));
  input.setAttribute("aria-activedescendant", list.children[place]?.id ?? "");
  list.children[place]?.scrollIntoView({ block: "nearest" });
}

function optionRow(option, place) {
  const properties = {
    id: `option-${place}`,
    role: "option",
    "aria-selected": place === marked,
    onclick: () => choose(option),
  };
  if (option.isNew) return element("div", properties, element("kbd", {}, "+"), nameOf(`New class “${option.name}”`));
  return tinted("div", option, properties, keyCap(option), nameOf(option.name));
}

function choose(option) {
  dialog.close();
  request.choose(option.name, Boolean(option.isNew));
}

/** Where the name may mean several things, the first Enter only asks. */
function enter() {
  if (marked !== NOTHING) return choose(options[marked]);
  question.hidden = false;
  mark(0);
}

input.addEventListener("input", filter);
input.addEventListener("keydown", (event) => {
  if (event.isComposing || !["Enter", "ArrowDown", "ArrowUp"].includes(event.key)) return;
  event.preventDefault();
  if (!options.length) return;
  if (event.key === "ArrowDown") mark((marked + 1) % options.length);
  else if (event.key === "ArrowUp") mark(marked > 0 ? marked - 1 : options.length - 1);
  else if (!event.repeat) enter();
});
