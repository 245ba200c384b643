// Renders the header, the row list and the candidates.

import { createElement, formatCount, formatPercentage, formatTime, getElement, setText } from "./dom.js";
import { normalizeGloss } from "./search.js";

export const ROW_HEIGHT_PX = 44; // as in style.css
const STATUSES = {
  pending: { label: "Pending", icon: "" },
  saving: { label: "Saving…", icon: "" },
  accepted: { label: "Accepted", icon: "✓" },
  corrected: { label: "Corrected", icon: "✎" },
  not_a_sign: { label: "Not a sign", icon: "✕" },
  failed: { label: "Pending", icon: "!" },
};

function getStatus(row) {
  return row.pendingWriteCount ? "saving" : (row.decision?.status ?? (row.error ? "failed" : "pending"));
}

/** Return a row's choices. Key 0 is a gloss that the model did not rank: the decided one, or the annotator's. */
export function listCandidates(row) {
  const candidates = row.predictions.map((prediction, rank) => ({ ...prediction, key: rank < 9 ? `${rank + 1}` : "" }));
  const findCandidate = (text) => candidates.find(({ gloss }) => normalizeGloss(gloss) === normalizeGloss(text));
  const decidedGloss = row.decision?.gloss;
  const annotation = row.annotation?.trim();
  const extraGloss = [decidedGloss, annotation].find((gloss) => gloss && !findCandidate(gloss));
  if (extraGloss) candidates.push({ gloss: extraGloss, synonyms: [], key: "0" });
  if (annotation && findCandidate(annotation)) findCandidate(annotation).isAnnotation = true;
  const defaultCandidate = row.decision ? decidedGloss && findCandidate(decidedGloss) : candidates[0];
  if (defaultCandidate) defaultCandidate.isDefault = true;
  return candidates;
}

export function renderProgress({ total, counts, undoable }) {
  const reviewedCount = Object.values(counts).reduce((sum, count) => sum + count);
  setText("progress-text", `${formatCount(reviewedCount)} of ${formatCount(total)} reviewed`);
  const bar = getElement("progress-bar");
  const title = Object.entries(counts).map(([status, count]) => `${STATUSES[status].label}: ${formatCount(count)}`);
  Object.assign(bar, { ariaValueMax: total, ariaValueNow: reviewedCount, title: title.join("\n") });
  for (const segment of bar.children) segment.style.width = `${(100 * counts[segment.className]) / total}%`;
  getElement("undo").disabled = !undoable;
}

export function renderRowList(queue, positions, onSelect) {
  const items = positions.map((position) => {
    const row = queue.rows.get(queue.indices[position]);
    const item = row ? createRowItem(row) : createElement("li");
    if (position === queue.position) item.ariaCurrent = "true";
    item.addEventListener("click", () => onSelect(position));
    return item;
  });
  getElement("row-list").replaceChildren(...items);
  const rowCount = queue.indices.length;
  setText("position", rowCount ? `Row ${formatCount(queue.position + 1)} of ${formatCount(rowCount)}` : "No rows");
}

function createRowItem(row) {
  const [status, top] = [getStatus(row), row.predictions[0]];
  const icon = createElement("span", `status-icon ${status}`, STATUSES[status].icon);
  Object.assign(icon, { role: "img", ariaLabel: STATUSES[status].label });
  const gloss = row.decision ? row.decision.gloss || "Not a sign" : (top?.gloss ?? "No prediction");
  const hasTopGloss = top && (!row.decision || row.decision.status === "accepted");
  const score = row.similarity?.toFixed(2) ?? (hasTopGloss && `${Math.round(100 * top.score)}%`);
  const source = [row.start !== null && formatTime(row.start), row.path.split(/[/\\]/).at(-1)];
  return createElement(
    "li",
    "",
    icon,
    createElement("b", "ellipsis", gloss),
    createElement("small", "", score),
    createElement("small", "ellipsis", source.filter(Boolean).join(" · ")),
  );
}

/** Render the heading and the candidates of `row`, which is undefined if no row matches the filters. */
export function renderRow(row, onSelect) {
  getElement("row-path").textContent = getElement("row-path").title = row?.path ?? "";
  setText("row-signer", row?.signer && `Signer ${row.signer}`);
  setText("row-similarity", row && row.similarity !== null && `Similarity ${row.similarity.toFixed(2)}`);
  setText("row-status", row && STATUSES[getStatus(row)].label).className = `badge ${row ? getStatus(row) : ""}`;
  const confidence = setText("row-confidence", { true: "Confident", false: "Not confident" }[row?.confident]);
  confidence.className = `badge ${row?.confident ? "accepted" : "corrected"}`;
  getElement("save-elan").hidden = (row?.decision?.start ?? row?.start ?? null) === null;
  getElement("not-a-sign").disabled = getElement("search").disabled = !row;

  const container = getElement("candidates");
  const buttons = row ? listCandidates(row).map((candidate) => createCandidateButton(candidate, onSelect)) : [];
  const reason = row && !row.predictions.length && `The model ranked no glosses: ${row.error ?? "nobody is in view"}.`;
  const focusIndex = [...container.children].indexOf(document.activeElement);
  container.replaceChildren(...buttons, ...(reason ? [createElement("p", "", reason)] : []));
  buttons[focusIndex]?.focus();
}

function createCandidateButton({ gloss, score, synonyms, key, isDefault, isAnnotation }, onSelect) {
  const hasScore = score !== undefined;
  const details = [
    isAnnotation ? "annotated" : !hasScore && "your gloss",
    synonyms.length && `also ${synonyms.join(", ")}`,
  ];
  const detail = details.filter(Boolean).join(" · ");
  const button = createElement(
    "button",
    isDefault ? "candidate default" : "candidate",
    createElement("kbd", "", key || "·"),
    createElement("b", "ellipsis", gloss),
    createElement("span", "", hasScore && formatPercentage(score)),
    detail && createElement("small", "ellipsis", detail),
    hasScore && createElement("span", "score-bar"),
  );
  button.title = [gloss, detail].filter(Boolean).join("\n");
  if (hasScore) button.style.setProperty("--score", formatPercentage(score));
  // The second click of a double click would decide the next row.
  button.addEventListener("click", (event) => event.detail < 2 && onSelect(gloss));
  return button;
}
