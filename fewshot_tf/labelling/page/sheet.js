// The screenful of pictures that is being worked on. They keep their places while labels and guesses change.

import { toast } from "./dom.js";
import { call, inTurn, state } from "./server.js";

const MOST_REMEMBERED = 50;
const EMPTIED_BY_LABELS = ["suggested", "guessed", "unfamiliar", "lens"];

export const sheet = {
  view: null,
  cards: [],
  start: 0,
  capacity: 12,
  cursor: -1,
  selected: new Set(),
  /** How many of each picture's labels are on their way to the disk. */
  saving: new Map(),
  isLoading: false,
  /** It was suggested from this many embedded pictures. */
  chosenFrom: 0,
  /** That of the summary which the cards are at least as new as. */
  version: 0,
  onChange() {},
};
const skipped = new Set();
/** By the step's number, so that undoing shows what it undid. */
const sheetsOfSteps = new Map();
let loads = 0;
let isRefreshDue = false;
let awaitsRefit = false;

export const embeddedCount = () =>
  state.summary.loading ? 0 : state.summary.pictures - state.summary.waiting;
export const isOpen = (card) => card.label === null && !sheet.saving.has(card.id);
export const acceptable = () =>
  sheet.cards.filter((card) => isOpen(card) && card.guess && isTrusted(card.guess));
const isTrusted = ({ known, label }) =>
  known && (sheet.view.kind !== "guessed" || label === sheet.view.own.name);

/** The selection, or else the picture at the cursor. */
export function targets() {
  if (sheet.isLoading) return [];
  return sheet.cards.filter((card, place) =>
    sheet.selected.size ? sheet.selected.has(card.id) : place === sheet.cursor,
  );
}

export function show(view) {
  Object.assign(sheet, { view, cards: [], version: 0 });
  load(0);
}

export function load(start = sheet.start) {
  const own = ++loads;
  awaitsRefit = false;
  sheet.isLoading = sheet.view.kind !== "map";
  sheet.onChange();
  if (!sheet.isLoading) return;
  inTurn(async () => {
    if (own !== loads) return;
    const [chosenFrom, version] = [embeddedCount(), state.summary.version];
    let answer = await fetchCards(start);
    if (!answer.cards.length && start) answer = await fetchCards((start = 0));
    if (own !== loads) return;
    const cursor = Math.max(
      0,
      EMPTIED_BY_LABELS.includes(sheet.view.kind) ? answer.cards.findIndex(isOpen) : 0,
    );
    Object.assign(sheet, answer, { start, cursor, chosenFrom, version, selected: new Set() });
  })
    .catch((error) => state.isOnline && toast(error.message, true))
    .finally(() => {
      if (own === loads) sheet.isLoading = false;
      sheet.onChange();
    });
}

async function fetchCards(start) {
  const { view, capacity: count } = sheet;
  if (view.ids) return call("cards", { ids: view.ids.slice(start, start + count) });
  if (view.kind !== "suggested")
    return call("listed", { list: view.kind, class: view.own?.name, start, count });
  const answer = await call("suggested", { count, skipped: [...skipped] });
  if (answer.cards.length || !skipped.size) return answer;
  skipped.clear();
  return fetchCards(start);
}

/** How many of the pictures shown are still in the view's list, and so lie before the next sheet. */
function staying() {
  const { kind, own } = sheet.view;
  const stays = {
    guessed: (card) => card.label === null && card.guess?.known && card.guess.label === own.name,
    unfamiliar: (card) => card.label === null && !card.guess?.known,
    given: (card) => card.label === own.name,
    none: (card) => card.label === "",
    doubtful: (card) => card.doubt,
  }[kind];
  return sheet.cards.filter(stays ?? (() => true)).length;
}

/** How many of the view's pictures come after this sheet. */
export function remaining() {
  const { kind, own, ids } = sheet.view;
  const listed = ids?.length ?? (own ?? state.summary.counts)[kind] ?? Infinity;
  return Math.max(0, listed - sheet.start - staying());
}

export function turn(isForward) {
  if (sheet.isLoading || (isForward && !remaining())) return;
  if (sheet.view.kind !== "suggested")
    return load(isForward ? sheet.start + staying() : Math.max(0, sheet.start - sheet.capacity));
  if (!isForward) return;
  for (const card of sheet.cards.filter(isOpen)) skipped.add(card.id);
  load(0);
}

/** Brings the cards up to date with the server, where they lie. */
export function refresh() {
  if (!sheet.view || !state.isOnline) return;
  if (awaitsRefit && !state.summary.fitting)
    return load(sheet.view.kind === "lens" ? sheet.start + staying() : sheet.start);
  if (isRefreshDue || sheet.view.kind === "map") return;
  isRefreshDue = true;
  inTurn(async () => {
    isRefreshDue = false;
    if (sheet.isLoading) return;
    if (!sheet.cards.length) return load();
    const [own, version] = [loads, state.summary.version];
    const { cards } = await call("cards", { ids: sheet.cards.map((card) => card.id) });
    if (own !== loads) return;
    const atCursor = sheet.cards[sheet.cursor]?.id;
    if (cards.length < sheet.cards.length) sheet.cursor = cards.findIndex((card) => card.id === atCursor);
    Object.assign(sheet, { cards, version });
    sheet.onChange();
  }).catch(() => {}); // the next summary tries again
}

/** `labels` maps ids to classes. A card shows its label only once the server has it on disk. */
export function label(labels, newClass) {
  const ids = Object.keys(labels);
  if (!ids.length) return;
  const before = { view: sheet.view, start: sheet.start, cards: sheet.cards, cursor: sheet.cursor };
  const closesSheet = sheet.cards.some(isOpen) && !Object.values(labels).includes(null);
  for (const id of ids) sheet.saving.set(id, (sheet.saving.get(id) ?? 0) + 1);
  sheet.selected.clear();
  if (!Object.values(labels).includes(null)) advance(ids);
  sheet.onChange();
  inTurn(async () => {
    try {
      const { title, summary } = await call("step", { do: "label", labels, new: newClass });
      for (const card of sheet.cards) if (card.id in labels) card.label = labels[card.id];
      sheetsOfSteps.set(summary.undo.number, before);
      if (sheetsOfSteps.size > MOST_REMEMBERED) sheetsOfSteps.delete(sheetsOfSteps.keys().next().value);
      toast(title);
    } catch (error) {
      if (sheet.view === before.view) sheet.cursor = before.cursor;
      toast(error.message, true);
    }
    for (const id of ids)
      sheet.saving.get(id) > 1 ? sheet.saving.set(id, sheet.saving.get(id) - 1) : sheet.saving.delete(id);
    if (closesSheet && sheet.view === before.view && isFinished()) {
      awaitsRefit = sheet.isLoading = true;
      refresh();
    }
    sheet.onChange();
  });
}

function isFinished() {
  const isLast = sheet.view.kind === "lens" && !remaining();
  return (
    EMPTIED_BY_LABELS.includes(sheet.view.kind) && !isLast && sheet.cards.every((card) => card.label !== null)
  );
}

/** To the next picture that needs a label. With none left, to nowhere: a key too many must not relabel. */
function advance(ids) {
  const { cards, cursor } = sheet;
  if (!ids.includes(cards[cursor]?.id)) return;
  if (!EMPTIED_BY_LABELS.includes(sheet.view.kind))
    return void (sheet.cursor = Math.min(cursor + 1, cards.length - 1));
  const next = cards.findIndex((card, place) => place > cursor && isOpen(card));
  sheet.cursor = next < 0 ? cards.findIndex(isOpen) : next;
}

/** A step that is no label. `makeBody` runs in its turn, and may give nothing. */
export function takeStep(makeBody, wording = (title) => title) {
  return inTurn(async () => {
    const body = makeBody();
    if (!body) return;
    toast(wording((await call("step", body)).title));
    const earlier = body.do === "undo" && sheetsOfSteps.get(body.number);
    if (earlier && earlier.view === sheet.view) {
      loads++;
      awaitsRefit = false;
      Object.assign(sheet, earlier, { isLoading: false, selected: new Set() });
      refresh();
    }
  }).catch((error) => toast(error.message, true));
}
