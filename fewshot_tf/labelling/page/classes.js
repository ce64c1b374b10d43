// How a class looks, and the key that gives it.

import { element, nameOf, percent } from "./dom.js";
import { state } from "./server.js";

export const NONE_OF_THEM = "";
export const KEYS = "1234567890";
const HUES = [255, 45, 155, 330, 95, 205, 20, 295, 130, 70];

export const allClasses = () => state.summary.classes.toSorted((a, b) => a.number - b.number);
export const classNamed = (name) => state.summary.classes.find((one) => one.name === name);
export const classNumbered = (number) => state.summary.classes.find((one) => one.number === number);
export const hueOf = (number) => HUES[number] ?? (number * 137.5) % 360;
export const keyCap = (one) => element("kbd", {}, KEYS[one.number]);

/** An element in the class's colour; in none, if there is no such class. */
export function tinted(tag, one, properties, ...children) {
  const made = element(tag, properties, ...children);
  if (one) {
    made.classList.add("tinted");
    made.style.setProperty("--hue", hueOf(one.number));
  }
  return made;
}

/** A picture's label, or else its guess, or else its name. */
export function caption({ label, guess, name, fault }) {
  if (label !== null) {
    return tinted("div", classNamed(label), { class: "caption given" }, nameOf(label || "None of them"));
  }
  if (!guess) return element("div", { class: "caption", title: fault }, nameOf(name.split("/").pop()));
  const share = element("span", { class: "share" }, guess.known ? percent(guess.confidence) : "?");
  const properties = { class: "caption guess", title: "Accept this guess" };
  return tinted(
    "div",
    classNamed(guess.label),
    properties,
    element("span", { class: "name" }, guess.label),
    share,
  );
}
