// The page's state, its actions, and their keys.

import { ConnectionError, requestJson } from "./api.js";
import { ClipCache, describeClip } from "./clips.js";
import { clamp, formatCount, getElement, setText } from "./dom.js";
import { Player } from "./player.js";
import { RowQueue } from "./queue.js";
import { GlossSearch } from "./search.js";
import { listCandidates, renderProgress, renderRow, renderRowList, ROW_HEIGHT_PX } from "./views.js";

const PREFETCH_COUNT = 8;
const HEARTBEAT_INTERVAL_MS = 1000;
const HEARTBEAT_TIMEOUT_MS = 5000;
const NOTICE_MS = 6000;
const SHIFT_FRAME_COUNT = 5;
const DISCONNECTED_MESSAGE =
  "The server is gone, so nothing more can be saved. Run the same command again, and open the URL that it prints.";

const filters = getElement("filters");
const queue = new RowQueue();
const clipCache = new ClipCache();
const draftSpans = new Map(); // by row index: adjusted, and saved with the row's next decision
const search = new GlossSearch((gloss) => enqueue(() => decide(gloss)));
const player = new Player(clipCache, (index, span) => {
  draftSpans.set(index, span);
  renderHint();
});

let progress = null;
let isConnected = true;
let writeError = null; // of the first write that failed since the last successful one
let pendingWriteCount = 0;
let lastAction = Promise.resolve();
let lastWrite = Promise.resolve();
let noticeTimer = null;

/** Run actions in order, so that a key applies to the row that the previous key moved to. */
function enqueue(action) {
  lastAction = lastAction.then(action).catch(reportError);
  return lastAction;
}

function reportError(error) {
  if (!(error instanceof ConnectionError)) return showNotice(error.message);
  isConnected = false;
  renderStatus();
}

function showNotice(message) {
  clearTimeout(noticeTimer);
  setText("notice", message);
  noticeTimer = setTimeout(() => setText("notice", ""), NOTICE_MS);
}

function getSpan(row) {
  const { start, end } = row.decision ?? row;
  return draftSpans.get(row.index) ?? (start === null ? null : [start, end]);
}

function getPageSize() {
  return Math.max(Math.floor(getElement("row-list").clientHeight / ROW_HEIGHT_PX), 1);
}

/** Return the positions of the list's current page, and of the `pageCount - 1` pages after it. */
function listPagePositions(pageCount = 1) {
  const pageSize = getPageSize();
  const start = queue.position - (queue.position % pageSize);
  return Array.from(
    { length: Math.min(pageCount * pageSize, queue.indices.length - start) },
    (_, offset) => start + offset,
  );
}

function renderList() {
  renderRowList(queue, listPagePositions(), (position) => enqueue(() => moveTo(position)));
}

function renderHint() {
  const row = queue.currentRow;
  const hasDraft = draftSpans.has(row?.index);
  const hint = hasDraft
    ? "The adjusted span is saved when you accept a gloss."
    : "A number accepts that gloss, and moves on.";
  setText("decision-hint", row && (hasDraft || row.predictions.length) && hint);
  for (const id of ["decision-hint", "start-time", "end-time"]) getElement(id).classList.toggle("changed", hasDraft);
}

function renderStatus() {
  let [text, className] = progress?.undoable ? ["✓ Saved", "accepted"] : ["", ""];
  if (pendingWriteCount) [text, className] = ["Saving…", "saving"];
  else if (writeError) [text, className] = ["Not saved", "failed"];
  else if (!isConnected) [text, className] = ["Offline", "failed"];
  setText("save-status", text).className = className;
  setText(
    "alert",
    [writeError && `Not saved: ${writeError}`, !isConnected && DISCONNECTED_MESSAGE].filter(Boolean).join(" "),
  );
}

function render() {
  renderRow(queue.currentRow, (gloss) => enqueue(() => decide(gloss)));
  renderHint();
  renderList();
  renderStatus();
  renderProgress(progress);
}

async function showCurrentRow() {
  if (!queue.currentRow) await queue.fetchRows([queue.position]);
  const row = queue.currentRow;
  setText("notice", "");
  if (row) playRow(row).catch(reportError);
  else player.clear("No row matches these filters.");
  render();
}

/** Play `row`, and then load what the next keys will need. */
async function playRow(row) {
  const pageRequest = queue.fetchRows(listPagePositions(2)).then(renderList);
  await Promise.all([player.show(row.index, getSpan(row)), pageRequest]);
  if (row !== queue.currentRow) return;
  if (player.clip?.isTruncated) showNotice("This clip is long, so only its beginning plays.");
  const [nextPending, ...laterPending] = queue.findPendingPositions(PREFETCH_COUNT);
  const rows = await queue.fetchRows([nextPending, queue.position + 1, ...laterPending, queue.position - 1]);
  clipCache.prefetch(rows.map((other) => describeClip(other.index, getSpan(other))));
}

async function moveTo(position) {
  position = clamp(position, 0, queue.indices.length - 1);
  if (position === queue.position) return;
  await queue.fetchRows([position]);
  queue.position = position;
  await showCurrentRow();
}

/** Apply the filters. With `keepsRow`, the current row stays current. */
async function loadQueue({ keepsRow = false } = {}) {
  await lastWrite;
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  const previousRow = queue.currentRow;
  history.replaceState(null, "", `#${query}`);
  progress = await queue.load(query);
  if (keepsRow && previousRow) queue.moveToRow(previousRow.index);
  await showCurrentRow();
}

function applyChange(change) {
  const row = Object.assign(queue.rows.get(change.row.index) ?? {}, change.row);
  queue.rows.set(row.index, row);
  if (row.decision?.gloss) search.addGloss(row.decision.gloss);
  // After another page's decision, the revision stays behind, so that the heartbeat reloads the queue.
  progress = { ...change.progress, revision: progress.revision + 1 };
  writeError = null;
}

/** Save `gloss`, or "not a sign" if it is null. The page moves on at once, and returns if the write fails. */
async function decide(gloss) {
  const row = queue.currentRow;
  if (!row || !isConnected) return;
  const wasPending = !queue.reviewedIndices.has(row.index);
  queue.reviewedIndices.add(row.index);
  row.pendingWriteCount = (row.pendingWriteCount ?? 0) + 1;
  const isFirstInBatch = pendingWriteCount++ === 0;
  const body = { gloss, span: getSpan(row) };
  lastWrite = lastWrite.then(() => saveDecision(row, body, isFirstInBatch));

  const [nextPending] = queue.findPendingPositions(1);
  const nextPosition = wasPending ? nextPending : queue.position + 1;
  if (nextPosition < queue.indices.length) return moveTo(nextPosition);
  render();
  lastWrite.then(() => {
    if (nextPending === undefined && !writeError) showNotice("Every row in this list is reviewed.");
  });
}

/** After a failure, the writes that were waiting behind it are dropped too, so that none hides its message. */
async function saveDecision(row, body, isFirstInBatch) {
  try {
    if (writeError && !isFirstInBatch) return;
    applyChange(await requestJson(`rows/${row.index}/decision`, { method: "PUT", body }));
    if (draftSpans.get(row.index) === body.span) draftSpans.delete(row.index);
  } catch (error) {
    isConnected = !(error instanceof ConnectionError);
    writeError = isConnected ? error.message : "the last decision.";
    enqueue(() => showRow(row.index));
  } finally {
    if (!row.decision) queue.reviewedIndices.delete(row.index);
    row.pendingWriteCount--;
    pendingWriteCount--;
    render();
  }
}

function showRow(index) {
  queue.moveToRow(index);
  return showCurrentRow();
}

async function undo() {
  await lastWrite;
  if (!progress.undoable || !isConnected) return;
  const change = await requestJson("undo", { method: "POST" });
  applyChange(change);
  if (!change.row.decision) queue.reviewedIndices.delete(change.row.index);
  await showRow(change.row.index);
  showNotice("The decision on this row was undone.");
}

function acceptCandidate(isRequested) {
  const candidate = queue.currentRow && listCandidates(queue.currentRow).find(isRequested);
  return candidate && decide(candidate.gloss);
}

async function saveElanFile() {
  await lastWrite;
  if (!queue.currentRow) return;
  const { path, spanCount, shortenedCount } = await requestJson(`rows/${queue.currentRow.index}/elan`, {
    method: "POST",
  });
  const overlaps = shortenedCount
    ? `. Shortened, so as not to overlap the next span: ${formatCount(shortenedCount)}`
    : "";
  showNotice(`Saved ${formatCount(spanCount)} ${spanCount === 1 ? "span" : "spans"} as ${path}${overlaps}`);
}

/** Detect that the server is gone or back, and that another page has made a decision. */
async function runHeartbeat() {
  try {
    const { revision } = await requestJson("progress", { timeoutMs: HEARTBEAT_TIMEOUT_MS });
    isConnected = true;
    renderStatus();
    await enqueue(() => !pendingWriteCount && revision > (progress?.revision ?? -1) && loadQueue({ keepsRow: true }));
  } catch (error) {
    reportError(error);
  }
  setTimeout(runHeartbeat, HEARTBEAT_INTERVAL_MS);
}

const moveBy = (offset) => moveTo(queue.position + offset);
const moveBoundary = (side, direction) => (event) =>
  player.moveBoundary(side, direction * (event.shiftKey ? SHIFT_FRAME_COUNT : 1));

// `repeats` allows a held key to repeat. `focus` moves the focus at once, before the next key arrives.
const COMMANDS = [
  ...[..."0123456789"].map((digit) => ({ keys: [digit], run: () => acceptCandidate(({ key }) => key === digit) })),
  { keys: ["enter"], run: () => acceptCandidate(({ isDefault }) => isDefault) },
  { keys: ["n"], button: "not-a-sign", run: () => decide(null) },
  { keys: ["u", "ctrl+z"], button: "undo", run: undo },
  { keys: ["x"], button: "save-elan", run: saveElanFile },
  { keys: ["?"], button: "show-help", run: () => getElement("help").showModal() },
  { keys: ["/"], focus: getElement("search") },
  { keys: ["f"], focus: filters.elements.gloss },
  { keys: ["o"], focus: filters.elements.order },
  { keys: [" "], button: "toggle-pause", run: () => player.togglePause() },
  { keys: ["s"], button: "cycle-speed", run: () => player.cycleSpeed() },
  { keys: [","], repeats: true, run: () => player.stepFrames(-1) },
  { keys: ["."], repeats: true, run: () => player.stepFrames(1) },
  { keys: ["q"], repeats: true, button: "start-earlier", run: moveBoundary(0, -1) },
  { keys: ["w"], repeats: true, button: "start-later", run: moveBoundary(0, 1) },
  { keys: ["e"], repeats: true, button: "end-earlier", run: moveBoundary(1, -1) },
  { keys: ["r"], repeats: true, button: "end-later", run: moveBoundary(1, 1) },
  { keys: ["arrowup", "arrowleft"], repeats: true, button: "previous-row", run: () => moveBy(-1) },
  { keys: ["arrowdown", "arrowright"], repeats: true, button: "next-row", run: () => moveBy(1) },
  { keys: ["pageup"], repeats: true, run: () => moveBy(-getPageSize()) },
  { keys: ["pagedown"], repeats: true, run: () => moveBy(getPageSize()) },
  { keys: ["home"], run: () => moveTo(0) },
  { keys: ["end"], run: () => moveTo(Infinity) },
];

/** A key that types no command falls back to its position, for AZERTY's digits and for non-Latin layouts. */
function findCommand(event) {
  const modifier = event.ctrlKey || event.metaKey ? "ctrl+" : "";
  const names = [event.key, event.code.match(/^(?:Key|Digit)(.)$/)?.[1]].slice(0, /^[a-z]$/i.test(event.key) ? 1 : 2);
  return names.map((name) => COMMANDS.find(({ keys }) => keys.includes(modifier + name?.toLowerCase()))).find(Boolean);
}

function handleKey(event) {
  const { target, key } = event;
  if (getElement("help").open || event.altKey || event.isComposing) return;
  if (key === "Escape") return target.blur();
  if (target.matches("input")) return key === "Enter" ? target.blur() : undefined;
  if (target.matches("select") && !/^[\d/]$/.test(key)) return;
  if (target.matches("select[name=signer]") || (target.matches("button") && ["Enter", " "].includes(key))) return;
  const command = findCommand(event);
  if (!command) return;
  event.preventDefault();
  if (target.matches("select")) target.blur();
  if (command.focus) command.focus.focus();
  else if (command.repeats || !event.repeat) enqueue(() => command.run(event));
}

function addEventListeners() {
  document.addEventListener("keydown", handleKey);
  for (const { button, run } of COMMANDS) {
    if (button) getElement(button).addEventListener("click", (event) => enqueue(() => run(event)));
  }
  // A clicked button takes no focus, so that Enter and Space keep their usual commands.
  document.addEventListener("mousedown", (event) => {
    if (!event.target.closest("button")) return;
    event.preventDefault();
    document.activeElement.blur();
  });
  let isPointerInput = false;
  filters.addEventListener("pointerdown", () => (isPointerInput = true));
  filters.addEventListener("keydown", () => (isPointerInput = false));
  filters.addEventListener("submit", (event) => event.preventDefault());
  filters.addEventListener("input", ({ target }) => {
    if (isPointerInput && target.matches("select")) target.blur();
    enqueue(loadQueue);
  });
  let wheelDistance = 0;
  const scrollRows = ({ deltaY }) => {
    const rowCount = Math.trunc((wheelDistance += deltaY) / ROW_HEIGHT_PX);
    wheelDistance %= ROW_HEIGHT_PX;
    enqueue(() => moveBy(rowCount));
  };
  getElement("row-list").addEventListener("wheel", scrollRows, { passive: true });
  new ResizeObserver(() => {
    renderList();
    queue.fetchRows(listPagePositions()).then(renderList, reportError);
  }).observe(getElement("row-list"));
  addEventListener("beforeunload", (event) => pendingWriteCount && event.preventDefault());
}

async function start() {
  const session = await requestJson("session");
  document.title = `${session.results} · slrpipe review`;
  setText("file-names", `${session.results} → ${session.corrections}`);
  filters.elements.signer.append(...session.signers.map((signer) => new Option(signer)));
  filters.elements.signer.disabled = !session.signers.length;
  for (const [name, value] of new URLSearchParams(location.hash.slice(1))) {
    if (filters.elements.namedItem(name)) filters.elements.namedItem(name).value = value;
  }
  await loadQueue();
  for (const [gloss, synonyms] of session.synonyms) search.addGloss(gloss, synonyms);
  const addGlossOptions = () => session.glosses.forEach((gloss) => getElement("row-glosses").append(new Option(gloss)));
  filters.elements.gloss.addEventListener("focus", addGlossOptions, { once: true });
}

addEventListeners();
enqueue(start).then(runHeartbeat);
