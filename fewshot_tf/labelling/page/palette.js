// Choosing a class by typing a part of its name, or making one.

import { allClasses, keyCap, tinted } from "./classes.js";
import { $, element, nameOf } from "./dom.js";

const MOST_SHOWN = 60;
const dialog = $("#palette");
const input = $("#palette input");
const list = $("#palette-options");
let request;
let options = [];
let current = 0;

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** `choose` is given the name, and whether that is new. `first` names the class to put on top. */
export function openPalette({ title, picture, first, mayFind = true, mayMake = true, choose }) {
  request = { first, mayFind, mayMake, choose };
  $("#palette-title").replaceChildren(picture ? element("img", { src: picture, alt: "" }) : "", title);
  input.value = "";
  input.placeholder = !mayMake
    ? "Find a class"
    : mayFind && allClasses().length
      ? "Find a class, or name a new one"
      : "The class's name";
  dialog.showModal();
  filter();
}

function filter() {
  const typed = input.value.trim().replace(/\s+/g, " ").normalize("NFC");
  const rank = ({ name }) => {
    if (!typed) return name === request.first ? 0 : 1;
    return name === typed
      ? 0
      : folded(name) === folded(typed)
        ? 1
        : folded(name).startsWith(folded(typed))
          ? 2
          : 3;
  };
  const found = allClasses().filter((one) => folded(one.name).includes(folded(typed)));
  options = request.mayFind ? found.sort((a, b) => rank(a) - rank(b)).slice(0, MOST_SHOWN) : [];
  if (request.mayMake && typed && !options.some((one) => one.name === typed)) {
    // "ripe" must not fall into "unripe", so a new class comes before those that only contain the letters.
    options.splice(options.filter((one) => rank(one) < 3).length, 0, { name: typed, isNew: true });
  }
  point(0);
}

function point(place) {
  current = place;
  list.replaceChildren(
    ...options.map((one, own) => {
      const properties = {
        id: `option-${own}`,
        role: "option",
        "aria-selected": own === place,
        onclick: () => choose(own),
      };
      if (one.isNew)
        return element("div", properties, element("kbd", {}, "+"), nameOf(`New class “${one.name}”`));
      return tinted("div", one, properties, keyCap(one), nameOf(one.name));
    }),
  );
  input.setAttribute("aria-activedescendant", `option-${place}`);
  list.children[place]?.scrollIntoView({ block: "nearest" });
}

function choose(place) {
  if (!options[place]) return;
  dialog.close();
  request.choose(options[place].name, Boolean(options[place].isNew));
}

input.addEventListener("input", filter);
input.addEventListener("keydown", (event) => {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || !(by || event.key === "Enter")) return;
  event.preventDefault();
  if (!by) choose(current);
  else if (options.length) point((current + by + options.length) % options.length);
});
