// DOM and formatting helpers. Text enters the page only as text nodes: the Content-Security-Policy rejects markup.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

/** Set an element's text, and hide the element if there is none. */
export function setText(id, text) {
  const element = getElement(id);
  if (element.textContent !== (text || "")) element.textContent = text || "";
  element.hidden = !text;
  return element;
}

export const formatCount = (count) => count.toLocaleString("en");

export const formatPercentage = (fraction) => `${(100 * fraction).toFixed(1)}%`;

/** Format seconds as `1:05.20`. */
export function formatTime(seconds) {
  const centiseconds = Math.round(100 * seconds);
  return `${Math.floor(centiseconds / 6000)}:${((centiseconds % 6000) / 100).toFixed(2).padStart(5, "0")}`;
}

export const clamp = (value, min, max) => Math.max(min, Math.min(value, max));
