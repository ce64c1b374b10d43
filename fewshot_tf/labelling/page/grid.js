// The sheet on screen: its cards, the cursor and the selection.

import { caption, classNamed } from "./classes.js";
import { $, draw, element, pictureUrl } from "./dom.js";
import { label, sheet } from "./sheet.js";

const GAP = 12;
const CAPTION = 32;
const SIDES = [96, 128, 168, 230, 320];
const MOST_CARDS = 200;
const LONGEST_CROPPED = 1.55;

const grid = $("#grid");
const sizes = { suggested: 2, lists: 1 };
const sizeKey = () => (sheet.view.kind === "suggested" ? "suggested" : "lists");
let columns = 1;

function shape() {
  const side = SIDES[sizes[sizeKey()]];
  const { clientWidth, clientHeight } = $("#stage");
  const across = Math.max(1, Math.floor((clientWidth + GAP) / (side + GAP)));
  const down = Math.max(1, Math.round((clientHeight + GAP) / (side + CAPTION + GAP)));
  return [across, Math.min(down, Math.floor(MOST_CARDS / across))];
}

/** A sheet is what fits on the screen, so that "accept all" never takes a picture that was not seen. */
export function measure() {
  const [across, down] = shape();
  sheet.capacity = across * down;
}

export function resize(by) {
  sizes[sizeKey()] = Math.min(Math.max(sizes[sizeKey()] + by, 0), SIDES.length - 1);
}

export function drawGrid(openViewer) {
  const [across, down] = shape();
  columns = across;
  grid.style.setProperty("--columns", across);
  grid.style.setProperty("--rows", Math.max(down, Math.ceil(sheet.cards.length / across)));
  grid.ariaBusy = sheet.isLoading;
  const ids = sheet.cards.map((card) => card.id);
  draw(grid, ids, () => ids.map((id, place) => newCard(id, place, openViewer)));
  sheet.cards.forEach((card, place) => {
    const shown = grid.children[place];
    shown.classList.toggle("cursor", place === sheet.cursor);
    shown.classList.toggle("saving", sheet.saving.has(card.id));
    shown.ariaSelected = sheet.selected.has(card.id);
    shown.firstChild.alt = shown.title = card.name;
    const colour = classNamed(card.label ?? card.guess?.label)?.number;
    draw(shown.lastChild, [card, colour, sheet.view.kind], () => [flag(card), caption(card)]);
  });
  grid.setAttribute("aria-activedescendant", grid.children[sheet.cursor]?.id ?? "");
}

function newCard(id, place, openViewer) {
  const onload = ({ target }) => {
    const ratio = target.naturalWidth / target.naturalHeight;
    target.classList.toggle("whole", Math.max(ratio, 1 / ratio) > LONGEST_CROPPED);
  };
  const onclick = (event) => {
    const card = sheet.cards[place];
    if (sheet.isLoading) return;
    if (event.target.closest(".guess")) return label({ [id]: card.guess.label });
    if (event.target.closest(".doubt") && card.doubt.looks_like)
      return label({ [id]: card.doubt.looks_like });
    if (event.target.closest(".zoom")) return ondblclick(event);
    if (event.shiftKey) selectTo(place);
    else toggle((sheet.cursor = place));
  };
  const ondblclick = (event) => {
    if (event.target.closest(".caption")) return;
    sheet.cursor = place;
    openViewer();
  };
  return element(
    "div",
    { id: `card-${id}`, class: "card", role: "option", onclick, ondblclick },
    element("img", { src: pictureUrl(id), draggable: false, onload }),
    element("span", { class: "tick", "aria-hidden": true }, "✓"),
    element("span", { class: "zoom", "aria-hidden": true, title: "Look closer (V)" }, "⤢"),
    element("div", { class: "words" }),
  );
}

function flag({ doubt, guess, label, fault }) {
  const flagged = (text, kind = "") => element("span", { class: `flag name ${kind}`, title: text }, text);
  if (fault) return flagged(fault);
  if (doubt?.reason === "duplicate") return flagged(`A copy is in ${doubt.looks_like}`, "doubt");
  if (doubt)
    return flagged(doubt.looks_like ? `Looks like ${doubt.looks_like}` : "Unlike its class", "doubt");
  return label === null && guess && !guess.known && sheet.view.kind !== "unfamiliar" && flagged("New class?");
}

export function move(across, down, selects = false) {
  const wanted = sheet.cursor < 0 ? 0 : sheet.cursor + across + down * columns;
  if (wanted < 0 || wanted >= sheet.cards.length) return;
  if (selects) return selectTo(wanted);
  sheet.cursor = wanted;
  sheet.onChange();
}

function selectTo(place) {
  const [first, last] = [Math.max(sheet.cursor, 0), place].sort((a, b) => a - b);
  for (const card of sheet.cards.slice(first, last + 1)) sheet.selected.add(card.id);
  sheet.cursor = place;
  sheet.onChange();
}

export function toggle(place = sheet.cursor) {
  const id = sheet.cards[place]?.id;
  if (id && !sheet.selected.delete(id)) sheet.selected.add(id);
  sheet.onChange();
}

export function select(cards) {
  sheet.selected = new Set(cards.map((card) => card.id));
  sheet.onChange();
}
