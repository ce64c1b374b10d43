// The screenful of pictures that is being worked on. They keep their places while labels and guesses change.

import { toast } from "./dom.js";
import { call, inTurn, state } from "./server.js";

/** The views whose next sheet comes by itself, once every picture shown has a label. */
const TURN_BY_THEMSELVES = ["suggested", "guessed", "unfamiliar", "lens"];
/** Milliseconds. The second half of a double press must not reach pictures that nobody has seen. */
export const DOUBLE_PRESS = 600;

export const sheet = {
  view: null,
  cards: [],
  /** The ids of each earlier sheet. A refit reorders the view's list, so a place in it would not do. */
  earlier: [],
  /** How many of the view's pictures are on neither this sheet nor an earlier one. */
  remaining: 0,
  capacity: 12,
  cursor: -1,
  selected: new Set(),
  /** How many of each picture's labels are on their way to the disk. */
  saving: new Map(),
  isLoading: false,
  /** Until this time, the guesses are too new to be accepted all at once. */
  unseenUntil: 0,
  /** It was suggested from this many embedded pictures. */
  chosenFrom: 0,
  /** That of the summary which the cards are at least as new as. */
  version: 0,
  onChange() {},
};
let skippedSuggestions = [];
let latestLoad = 0;
let isRefreshDue = false;
/** While the next sheet waits for a refit: when the key that ended this one was pressed. */
let endedAt = null;

export const turnsByItself = () => TURN_BY_THEMSELVES.includes(sheet.view.kind);
export const isOpen = (card) => card.label === null && !sheet.saving.has(card.id);
const idsOf = (cards) => cards.map((card) => card.id);

export function embeddedCount() {
  const { loading, pictures, waiting } = state.summary;
  return loading ? 0 : pictures - waiting;
}

/** The selection, or else the picture at the cursor. */
export function targets() {
  if (sheet.isLoading) return [];
  if (sheet.selected.size) return sheet.cards.filter((card) => sheet.selected.has(card.id));
  return sheet.cards.filter((_, place) => place === sheet.cursor);
}

export function show(view) {
  // Suggestions that were skipped stay skipped.
  if (sheet.view?.kind === "suggested") skippedSuggestions = sheet.earlier;
  const earlier = view.kind === "suggested" ? skippedSuggestions : [];
  Object.assign(sheet, { view, earlier, cards: [], remaining: 0, version: 0 });
  load();
}

/** Fetches the sheet that follows the `earlier` ones, or else that of these `ids`. */
export function load({ earlier = sheet.earlier, ids = null, notBefore = 0 } = {}) {
  const thisLoad = ++latestLoad;
  endedAt = null;
  sheet.isLoading = sheet.view.kind !== "map";
  sheet.onChange();
  if (!sheet.isLoading) return;
  inTurn(async () => {
    if (thisLoad !== latestLoad) return;
    const chosenFrom = embeddedCount();
    const version = state.summary.version;
    let answer = await (ids ? fetchCards(ids.slice(0, sheet.capacity), earlier) : fetchNext(earlier));
    if (!answer.cards.length && earlier.length) {
      earlier = [];
      answer = await fetchNext(earlier);
    }
    await new Promise((resolve) => setTimeout(resolve, notBefore - performance.now()));
    if (thisLoad !== latestLoad) return;
    const cursor = turnsByItself() ? Math.max(0, answer.cards.findIndex(isOpen)) : 0;
    Object.assign(sheet, answer, { earlier, cursor, chosenFrom, version, selected: new Set() });
    if (notBefore) sheet.unseenUntil = performance.now() + DOUBLE_PRESS;
  })
    .catch((error) => {
      if (state.isOnline) toast(error.message, true);
    })
    .finally(() => {
      if (thisLoad !== latestLoad) return;
      sheet.isLoading = false;
      sheet.onChange();
      if (sheet.version && sheet.version !== state.summary.version) refresh();
    });
}

/** Which list the view shows, and what of it has been seen. */
function listRequest(earlier) {
  const { kind, pictureClass, ids } = sheet.view;
  return { list: kind, class: pictureClass?.name, among: ids, skipped: earlier.flat() };
}

const fetchNext = (earlier) => call("listed", { ...listRequest(earlier), count: sheet.capacity });
const fetchCards = (ids, earlier) => call("cards", { ...listRequest(earlier), ids });

export function turnForward() {
  if (sheet.isLoading || !sheet.cards.length) return;
  if (sheet.remaining || sheet.view.kind === "suggested") {
    load({ earlier: [...sheet.earlier, idsOf(sheet.cards)] });
  }
}

export function turnBack() {
  if (sheet.isLoading || !sheet.earlier.length) return;
  load({ earlier: sheet.earlier.slice(0, -1), ids: sheet.earlier.at(-1) });
}

/** Every picture shown has its label, by a key that was pressed at this time. The next sheet follows the refit. */
export function endSheet(pressedAt) {
  endedAt = pressedAt;
  sheet.isLoading = true;
  refresh();
}

/** Brings back a sheet as it was before a step that has been undone. */
export function restore(before) {
  latestLoad++;
  endedAt = null;
  Object.assign(sheet, before, { isLoading: false, selected: new Set() });
  refresh();
}

/** Brings the cards up to date with the server, where they lie. */
export function refresh() {
  if (!sheet.view || sheet.view.kind === "map" || !state.isOnline) return;
  if (endedAt !== null && !state.summary.fitting) {
    return load({ earlier: [...sheet.earlier, idsOf(sheet.cards)], notBefore: endedAt + DOUBLE_PRESS });
  }
  if (isRefreshDue) return;
  isRefreshDue = true;
  inTurn(async () => {
    isRefreshDue = false;
    if (sheet.isLoading) return;
    if (!sheet.cards.length) return load();
    const thisLoad = latestLoad;
    const version = state.summary.version;
    const answer = await fetchCards(idsOf(sheet.cards), sheet.earlier);
    if (thisLoad !== latestLoad) return;
    // Pictures that have left the heap are missing from the answer.
    const cursor = idsOf(answer.cards).indexOf(sheet.cards[sheet.cursor]?.id);
    Object.assign(sheet, answer, { cursor, version });
    if (!sheet.cards.length) return load();
    sheet.onChange();
  }).catch(() => {}); // the next summary tries again
}
