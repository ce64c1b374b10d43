// Changing labels and classes. A key only ever writes what the page was showing when it was pressed.

import { counted, pictureUrl, toast } from "./dom.js";
import { openPalette } from "./palette.js";
import { call, inTurn, state } from "./server.js";
import { DOUBLE_PRESS, endSheet, isOpen, restore, sheet, targets, turnsByItself } from "./sheet.js";

const MOST_REMEMBERED = 50;
/** The sheet before each step, by the step's number, so that undoing shows what it undid. */
const sheetsOfSteps = new Map();

/** The cards whose guesses "accept all" takes: not the unfamiliar, nor those that have left the view's class. */
export function acceptable() {
  const { kind, pictureClass } = sheet.view;
  const belongs = (card) => kind !== "guessed" || card.guess.label === pictureClass.name;
  return sheet.cards.filter((card) => isOpen(card) && card.guess?.known && belongs(card));
}

export function acceptAll() {
  if (sheet.isLoading) return;
  if (performance.now() < sheet.unseenUntil) return toast("Look at these guesses first, then press A again.");
  if (!acceptable().length) return;
  sheet.unseenUntil = performance.now() + DOUBLE_PRESS;
  acceptGuesses(acceptable());
}

export function acceptGuesses(cards) {
  saveLabels(cards, (card) => card.guess.label, { origin: "accepted" });
}

/** Agrees with what the captions say: it accepts guesses, or else confirms labels that are doubted. */
export function agree() {
  const cards = targets();
  const guessed = cards.filter((card) => isOpen(card) && card.guess);
  if (guessed.length) return acceptGuesses(guessed);
  if (cards.length > 1 && sheet.view.kind !== "doubtful") return;
  const doubted = cards.filter((card) => card.doubt && !sheet.saving.has(card.id));
  saveLabels(doubted, (card) => card.label, { origin: "confirmed" });
}

/** To give a doubted picture its label again confirms it. */
export function labelAs(name, cards = targets(), isNew = false) {
  const confirms = cards.every((card) => card.doubt && card.label === name);
  saveLabels(cards, () => name, { origin: confirms ? "confirmed" : "given", new: isNew ? name : undefined });
}

/** The box opens even with nothing to label, or the name's letters would run as keys. */
export function chooseLabel() {
  const cards = targets();
  if (!cards.length) {
    return openPalette({
      title: "No picture is outlined, so there is nothing to label",
      choose: () => toast("Nothing was labelled, since no picture was outlined.", true),
    });
  }
  const [first] = cards;
  openPalette({
    title: `Label ${cards.length === 1 ? "this picture" : counted(cards.length, "picture")} as`,
    picture: first.fault ? null : pictureUrl(first.id),
    first: first.doubt?.looks_like ?? first.label ?? first.guess?.label,
    choose: (name, isNew) => labelAs(name, cards, isNew),
  });
}

export function clearLabels() {
  const labelled = targets().filter((card) => !isOpen(card));
  saveLabels(labelled, () => null);
}

/** A card shows its label only once the server has it on disk. */
function saveLabels(cards, labelOf, details = {}) {
  if (!cards.length) return;
  const pressedAt = performance.now();
  const labels = Object.fromEntries(cards.map((card) => [card.id, labelOf(card)]));
  const ids = Object.keys(labels);
  const before = { view: sheet.view, earlier: sheet.earlier, cards: sheet.cards, cursor: sheet.cursor };
  const isClearing = labels[ids[0]] === null;
  const mayEndSheet = !isClearing && sheet.cards.some(isOpen);
  countSaving(ids, +1);
  sheet.selected.clear();
  if (!isClearing) advance(ids);
  sheet.onChange();
  inTurn(async () => {
    try {
      const { title, summary, cards: saved } = await call("step", { do: "label", labels, ...details });
      sheet.cards = sheet.cards.map((card) => saved.find(({ id }) => id === card.id) ?? card);
      remember(summary.undo.number, before);
      toast(title);
    } catch (error) {
      if (isStillShown(before)) sheet.cursor = before.cursor;
      toast(error.message, true);
    }
    countSaving(ids, -1);
    if (mayEndSheet && isStillShown(before) && isDone()) endSheet(pressedAt);
    sheet.onChange();
  });
}

const isStillShown = ({ view, earlier }) => view === sheet.view && earlier === sheet.earlier && !sheet.isLoading;

function countSaving(ids, change) {
  for (const id of ids) {
    const count = (sheet.saving.get(id) ?? 0) + change;
    if (count) sheet.saving.set(id, count);
    else sheet.saving.delete(id);
  }
}

function remember(stepNumber, before) {
  sheetsOfSteps.set(stepNumber, before);
  const [oldest] = sheetsOfSteps.keys();
  if (sheetsOfSteps.size > MOST_REMEMBERED) sheetsOfSteps.delete(oldest);
}

function isDone() {
  const isLastOfLens = sheet.view.kind === "lens" && !sheet.remaining;
  return turnsByItself() && !isLastOfLens && sheet.cards.every((card) => card.label !== null);
}

/** Past the pictures just labelled. With none left, to nowhere: a key too many must not relabel. */
function advance(ids) {
  const { cards, cursor } = sheet;
  if (!ids.includes(cards[cursor]?.id)) return;
  if (turnsByItself()) {
    const next = cards.findIndex((card, place) => place > cursor && isOpen(card));
    sheet.cursor = next < 0 ? cards.findIndex(isOpen) : next;
  } else {
    sheet.cursor = cards.findIndex((card, place) => place > cursor && !ids.includes(card.id));
  }
}

/** A step that adds, renames, removes or rekeys a class. It resolves to whether the step was taken. */
export async function changeClass(step) {
  try {
    const { title } = await inTurn(() => call("step", step));
    toast(title);
    return true;
  } catch (error) {
    toast(error.message, true);
    return false;
  }
}

/** `way` is "undo" or "redo". Which step that means is settled in its turn, after the keys before it. */
export function retrace(way) {
  inTurn(async () => {
    const number = state.summary[way]?.number;
    if (number === undefined) return;
    const { title } = await call("step", { do: way, number });
    toast(`${way === "undo" ? "Undone" : "Redone"}: ${title}`);
    const before = sheetsOfSteps.get(number);
    if (way === "undo" && before?.view === sheet.view) restore(before);
  }).catch((error) => toast(error.message, true));
}
