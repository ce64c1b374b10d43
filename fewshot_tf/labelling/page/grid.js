// The sheet on screen: its cards, the cursor and the selection.

import { caption, classNamed, doubtWords, sureness } from "./classes.js";
import { $, draw, element, pictureUrl } from "./dom.js";
import { state } from "./server.js";
import { isOpen, sheet } from "./sheet.js";
import { acceptGuesses } from "./steps.js";

const GAP = 12;
const CAPTION = 36;
const SIDES = [104, 132, 168, 230, 320];
const MOST_CARDS = 200;
const LONGEST_CROPPED = 1.55;

const grid = $("#grid");
const sizes = { suggested: 2, lists: 1 };
const sizeKey = () => (sheet.view.kind === "suggested" ? "suggested" : "lists");
let wasReachable = true;
let returns = 0;

function shape() {
  const side = SIDES[sizes[sizeKey()]];
  const { clientWidth, clientHeight } = $("#stage");
  const columns = Math.max(1, Math.floor((clientWidth + GAP) / (side + GAP)));
  const rows = Math.max(1, Math.round((clientHeight + GAP) / (side + CAPTION + GAP)));
  return { columns, rows: Math.min(rows, Math.floor(MOST_CARDS / columns)) };
}

/** A sheet is what fits on the screen, so that "accept all" never takes a picture that was not seen. */
export function measure() {
  const { columns, rows } = shape();
  sheet.capacity = columns * rows;
}

export function resize(by) {
  sizes[sizeKey()] = Math.min(Math.max(sizes[sizeKey()] + by, 0), SIDES.length - 1);
}

export function drawGrid(openViewer) {
  const { columns, rows } = shape();
  grid.style.setProperty("--columns", columns);
  grid.style.setProperty("--rows", Math.max(rows, Math.ceil(sheet.cards.length / columns)));
  grid.ariaBusy = sheet.isLoading;
  const ids = sheet.cards.map((card) => card.id);
  // Pictures that failed to load, while the server or the folder was away, are asked for again.
  const isReachable = state.isOnline && !state.summary.notices.length;
  if (isReachable && !wasReachable) returns++;
  wasReachable = isReachable;
  draw(grid, [ids, returns], () => ids.map((id, place) => newCard(id, place, openViewer)));
  sheet.cards.forEach(drawCard);
  grid.setAttribute("aria-activedescendant", grid.children[sheet.cursor]?.id ?? "");
}

function drawCard(card, place) {
  const shown = grid.children[place];
  shown.classList.toggle("cursor", place === sheet.cursor);
  shown.classList.toggle("saving", sheet.saving.has(card.id));
  shown.ariaSelected = sheet.selected.has(card.id);
  shown.title = card.name;
  shown.querySelector("img").alt = card.name;
  const colour = classNamed(card.label ?? card.guess?.label)?.number;
  draw(shown.querySelector(".marks"), card, () => marks(card));
  draw(shown.querySelector(".words"), [card, colour], () => [caption(card)]);
}

/** What is written over the picture. */
function marks(card) {
  if (card.fault) return [element("span", { class: "fault", title: card.fault }, `Cannot be read: ${card.fault}`)];
  if (!card.doubt) return [sureness(card)];
  return [element("span", { class: "flag", title: doubtWords(card.doubt) }, doubtWords(card.doubt))];
}

function newCard(id, place, openViewer) {
  const onload = ({ target }) => {
    const ratio = target.naturalWidth / target.naturalHeight;
    target.classList.toggle("whole", Math.max(ratio, 1 / ratio) > LONGEST_CROPPED);
  };
  const onerror = ({ target }) => {
    target.hidden = true;
  };
  const lookCloser = () => {
    sheet.cursor = place;
    openViewer();
  };
  const onclick = (event) => {
    const card = sheet.cards[place];
    if (sheet.isLoading) return;
    if (event.target.closest(".zoom, .flag")) return lookCloser();
    if (event.shiftKey) return selectTo(place);
    if (event.target.closest(".guess") && isOpen(card)) return acceptGuesses([card]);
    sheet.cursor = place;
    toggle();
  };
  const picture = element(
    "div",
    { class: "picture", ondblclick: lookCloser },
    element("img", { src: pictureUrl(id), draggable: false, onload, onerror }),
    element("div", { class: "marks" }),
    element("span", { class: "tick", "aria-hidden": true }, "✓"),
    element("span", { class: "zoom", "aria-hidden": true, title: "Look closer (V)" }, "⤢"),
  );
  const properties = { id: `card-${id}`, class: "card", role: "option", onclick };
  return element("div", properties, picture, element("div", { class: "words" }));
}

export function move(across, down, selects = false) {
  let wanted = sheet.cursor + across + down * shape().columns;
  if (sheet.cursor < 0) wanted = across + down < 0 ? sheet.cards.length - 1 : 0;
  if (wanted < 0 || wanted >= sheet.cards.length) return;
  if (selects) return selectTo(wanted);
  sheet.cursor = wanted;
  sheet.onChange();
}

function selectTo(place) {
  const from = sheet.cursor < 0 ? place : sheet.cursor;
  const between = sheet.cards.slice(Math.min(from, place), Math.max(from, place) + 1);
  for (const card of between) sheet.selected.add(card.id);
  sheet.cursor = place;
  sheet.onChange();
}

/** Selects the picture at the cursor, or takes it out of the selection. */
export function toggle() {
  const id = sheet.cards[sheet.cursor]?.id;
  if (sheet.selected.has(id)) sheet.selected.delete(id);
  else if (id) sheet.selected.add(id);
  sheet.onChange();
}

export function select(cards) {
  sheet.selected = new Set(cards.map((card) => card.id));
  sheet.onChange();
}
