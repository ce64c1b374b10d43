// How a class looks, and the key that gives it.

import { element, nameOf, percent } from "./dom.js";
import { state } from "./server.js";

export const NONE_OF_THEM = "";
export const KEYS = [..."1234567890"];
const HUES = [255, 45, 155, 330, 95, 205, 20, 295, 130, 70];

export const allClasses = () => state.summary?.classes.toSorted((a, b) => a.number - b.number) ?? [];
export const classNamed = (wanted) => state.summary.classes.find(({ name }) => name === wanted);
export const classNumbered = (wanted) => state.summary.classes.find(({ number }) => number === wanted);
export const classWithKey = (wanted) => state.summary.classes.find(({ key }) => key === wanted);
export const hueOf = (number) => HUES[number] ?? (number * 137.5) % 360;
export const keyCap = (pictureClass) => element("kbd", {}, pictureClass.key);

/** An element in the class's colour; in none, if there is no such class. */
export function tinted(tag, pictureClass, properties, ...children) {
  const made = element(tag, properties, ...children);
  if (pictureClass) {
    made.classList.add("tinted");
    made.style.setProperty("--hue", hueOf(pictureClass.number));
  }
  return made;
}

/** A picture's label, or else its guess, or else its name. */
export function caption({ label, guess, name }) {
  if (label !== null) {
    return tinted("div", classNamed(label), { class: "caption given" }, nameOf(label || "None of them"));
  }
  if (!guess) return element("div", { class: "caption" }, nameOf(name.split("/").pop()));
  const properties = { class: "caption guess", title: `Accept the guess “${guess.label}”` };
  return tinted("div", classNamed(guess.label), properties, element("span", { class: "name" }, guess.label));
}

/** How sure the guess is, while the picture has no label. */
export function sureness({ label, guess }) {
  if (label !== null || !guess) return null;
  return element("span", { class: "share" }, guess.known ? percent(guess.confidence) : "New class?");
}

export function doubtWords({ reason, looks_like }) {
  if (!looks_like) return "Unlike its class";
  return reason === "duplicate" ? `A copy is in ${looks_like}` : `Looks like ${looks_like}`;
}
