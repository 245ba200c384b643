// The search box, which completes a known gloss or takes a new one.

import { createElement, getElement } from "./dom.js";

const MAX_SUGGESTION_COUNT = 8;

const cleanGloss = (text) => text.trim().replace(/\s+/g, " ").normalize();
export const normalizeGloss = (text) => cleanGloss(text).toLowerCase();

export class GlossSearch {
  #entries = new Map(); // by normalised gloss
  #suggestions = [];
  #selectedIndex = 0;
  #input = getElement("search");
  #list = getElement("suggestions");
  #onSelect;

  constructor(onSelect) {
    this.#onSelect = onSelect;
    this.#input.addEventListener("input", () => this.#updateSuggestions());
    this.#input.addEventListener("keydown", (event) => this.#handleKey(event));
    this.#input.addEventListener("blur", () => {
      if (!document.hasFocus()) return; // the person may be looking the sign up in another window
      this.#input.value = "";
      this.#updateSuggestions();
    });
    this.#list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus until the click
  }

  addGloss(gloss, synonyms = []) {
    if (!this.#entries.has(normalizeGloss(gloss))) this.#entries.set(normalizeGloss(gloss), { gloss, synonyms });
  }

  #updateSuggestions() {
    const query = normalizeGloss(this.#input.value);
    const matches = query ? [...this.#entries.keys()].filter((key) => key.includes(query)) : [];
    matches.sort((a, b) => b.startsWith(query) - a.startsWith(query) || a.length - b.length);
    this.#suggestions = matches.slice(0, MAX_SUGGESTION_COUNT).map((key) => this.#entries.get(key));
    if (query && !this.#entries.has(query))
      this.#suggestions.push({ gloss: cleanGloss(this.#input.value), isNew: true });
    this.#selectedIndex = 0;
    this.#render();
  }

  #handleKey(event) {
    const count = this.#suggestions.length;
    if (event.isComposing || !count) return;
    const step = { ArrowDown: 1, ArrowUp: count - 1 }[event.key];
    if (step !== undefined) {
      this.#selectedIndex = (this.#selectedIndex + step) % count;
      this.#render();
    } else if (event.key === "Enter") {
      this.#select(this.#suggestions[this.#selectedIndex]);
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  #select({ gloss }) {
    this.#input.blur();
    this.#onSelect(gloss);
  }

  #render() {
    const options = this.#suggestions.map((suggestion, index) => {
      const detail = suggestion.isNew ? "new gloss" : suggestion.synonyms.join(", ");
      const option = createElement(
        "li",
        "",
        createElement("b", "ellipsis", suggestion.gloss),
        createElement("small", "ellipsis", detail),
      );
      Object.assign(option, { id: `suggestion-${index}`, role: "option", ariaSelected: index === this.#selectedIndex });
      option.addEventListener("click", () => this.#select(suggestion));
      return option;
    });
    this.#list.replaceChildren(...options);
    this.#list.hidden = !options.length;
    this.#input.ariaExpanded = options.length > 0;
    this.#input.setAttribute("aria-activedescendant", options[this.#selectedIndex]?.id ?? "");
  }
}
