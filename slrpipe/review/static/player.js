// Loops a span of a clip, and edits the span. Every time is in seconds of the source file.

import { describeClip, PlaybackError, SEEK_OFFSET_SECONDS, unplayableIndices } from "./clips.js";
import { clamp, formatTime, getElement } from "./dom.js";

const SPEEDS = [1, 0.5, 0.25];
const MIN_CONTEXT_SECONDS = 0.25; // more is loaded when a boundary comes this close to the clip's edge
const BOUNDARY_PREVIEW_MS = 900; // for which the frame at a moved boundary stays in view

export class Player {
  #cache;
  #onSpanChange;
  #index = null;
  #span = null; // null is the whole file
  #clip = null;
  #loadId = 0;
  #isLoading = false;
  #speedIndex = 0;
  #isPaused = false;
  #previewTimer = null;
  #dragTarget = null; // 0 is the start, 1 the end, and "playhead" the playhead

  constructor(cache, onSpanChange) {
    this.#cache = cache;
    this.#onSpanChange = onSpanChange;
    const timeline = getElement("timeline");
    timeline.addEventListener("pointerdown", (event) => {
      this.#dragTarget = { "start-handle": 0, "end-handle": 1 }[event.target.id] ?? "playhead";
      timeline.setPointerCapture(event.pointerId);
      this.#drag(event);
    });
    timeline.addEventListener("pointermove", (event) => this.#drag(event));
    timeline.addEventListener("lostpointercapture", () => {
      this.#dragTarget = null;
      this.#extendClip();
    });
    const animate = () => {
      this.#update();
      requestAnimationFrame(animate);
    };
    animate();
  }

  /** Play `span` of row `index`. */
  show(index, span) {
    this.clear("Loading…");
    [this.#index, this.#span] = [index, span];
    this.#setPaused(false);
    this.#renderSpan();
    return this.#load();
  }

  clear(message) {
    this.#loadId++;
    this.#clip?.video.pause();
    this.#index = this.#span = this.#clip = null;
    this.#stopPreview();
    getElement("video-container").replaceChildren();
    getElement("stage-message").textContent = message;
    this.#renderSpan();
  }

  get clip() {
    return this.#clip;
  }

  togglePause() {
    this.#stopPreview();
    this.#setPaused(!this.#isPaused);
  }

  cycleSpeed() {
    this.#speedIndex = (this.#speedIndex + 1) % SPEEDS.length;
    getElement("speed-label").textContent = `${SPEEDS[this.#speedIndex]}×`;
    this.#applyPlaybackState();
  }

  stepFrames(frameCount) {
    if (!this.#clip) return;
    this.#setPaused(true);
    this.#seek(this.#time + frameCount * this.#clip.frameInterval);
  }

  /** Move the start (`side` 0) or the end (`side` 1) of the span. */
  moveBoundary(side, frameCount) {
    if (!this.#clip) return;
    this.#setBoundary(side, this.#bounds[side] + frameCount * this.#clip.frameInterval);
    this.#extendClip();
  }

  get #time() {
    return this.#clip.start + this.#clip.video.currentTime;
  }

  get #bounds() {
    return this.#span ?? [this.#clip.start, this.#clip.end];
  }

  async #load() {
    const loadId = ++this.#loadId;
    this.#isLoading = true;
    const [{ value: clip, reason }] = await Promise.allSettled([
      this.#cache.load(describeClip(this.#index, this.#span)),
    ]);
    if (loadId !== this.#loadId) return;
    this.#isLoading = false;
    if (!clip) return this.#handleFailure(reason);
    const time = this.#clip ? this.#time : (this.#span?.[0] ?? clip.start);
    this.#clip?.video.pause();
    this.#clip = clip;
    clip.video.onended = () => this.#update();
    getElement("stage-message").textContent = "";
    getElement("video-container").replaceChildren(clip.video);
    if (Math.abs(this.#time - time) > clip.frameInterval / 2) this.#seek(time);
    this.#applyPlaybackState();
    this.#renderSpan();
  }

  #handleFailure(error) {
    if (error instanceof PlaybackError && !unplayableIndices.has(this.#index)) {
      unplayableIndices.add(this.#index);
      return this.#load();
    }
    this.clear(`This clip cannot be played.\n${error.message}`);
  }

  /** Load a longer part of the file if the span has come close to an edge of the clip. */
  #extendClip() {
    if (!this.#clip || !this.#span || this.#isLoading) return;
    const needsEarlierFrames = this.#clip.hasEarlierFrames && this.#span[0] < this.#clip.start + MIN_CONTEXT_SECONDS;
    const needsLaterFrames = this.#clip.hasLaterFrames && this.#span[1] > this.#clip.end - MIN_CONTEXT_SECONDS;
    if (needsEarlierFrames || needsLaterFrames) this.#load();
  }

  #setBoundary(side, time) {
    const { start, end, frameInterval, hasEarlierFrames, hasLaterFrames } = this.#clip;
    const span = [...this.#bounds];
    const min = side ? span[0] + frameInterval : hasEarlierFrames ? 0 : Math.min(start, span[0]);
    const max = side ? (hasLaterFrames ? Infinity : Math.max(end, span[1])) : span[1] - frameInterval;
    span[side] = Math.round(1000 * clamp(time, min, max)) / 1000;
    if (span[side] !== this.#bounds[side]) {
      this.#span = span;
      this.#renderSpan();
      this.#onSpanChange(this.#index, span);
    }
    this.#preview(span[side]);
  }

  #drag(event) {
    if (this.#dragTarget === null || !this.#clip) return;
    const { start, end, frameInterval } = this.#clip;
    const { left, width } = getElement("timeline").getBoundingClientRect();
    const offset = clamp((event.clientX - left) / width, 0, 1) * (end - start);
    const time = start + Math.round(offset / frameInterval) * frameInterval;
    if (this.#dragTarget === "playhead") this.#preview(time);
    else this.#setBoundary(this.#dragTarget, time);
  }

  #preview(time) {
    this.#stopPreview();
    this.#previewTimer = setTimeout(() => {
      this.#stopPreview();
      this.#applyPlaybackState();
    }, BOUNDARY_PREVIEW_MS);
    this.#applyPlaybackState();
    this.#seek(time);
  }

  #stopPreview() {
    clearTimeout(this.#previewTimer);
    this.#previewTimer = null;
  }

  #setPaused(isPaused) {
    this.#isPaused = isPaused;
    getElement("pause-label").textContent = isPaused ? "Play" : "Pause";
    this.#applyPlaybackState();
  }

  get #isPlaying() {
    return !this.#isPaused && this.#previewTimer === null;
  }

  #applyPlaybackState() {
    if (!this.#clip) return;
    const { video } = this.#clip;
    video.playbackRate = SPEEDS[this.#speedIndex];
    if (this.#isPlaying)
      video.play().catch(() => {}); // rejected if `pause` is called before playback starts
    else video.pause();
  }

  #seek(time) {
    const { video, start, end, frameInterval } = this.#clip;
    video.currentTime = clamp(time, start, end - frameInterval) - start + SEEK_OFFSET_SECONDS;
  }

  /** Loop the span, and move the playhead. */
  #update() {
    if (!this.#clip) return;
    const [{ video, frameInterval }, [start, end]] = [this.#clip, this.#bounds];
    if (video.error) return this.#isLoading || this.#handleFailure(new PlaybackError());
    const isOutsideSpan = this.#time > end + frameInterval / 2 || this.#time < start - frameInterval;
    if (this.#isPlaying && !video.seeking && (video.ended || isOutsideSpan)) {
      this.#seek(start);
      this.#applyPlaybackState();
    }
    getElement("playhead").style.translate = `${this.#toPercentage(this.#time)}cqw`; // unlike `left`, it needs no layout
  }

  #renderSpan() {
    const bounds = this.#clip ? this.#bounds : this.#span;
    getElement("start-time").textContent = bounds ? formatTime(bounds[0]) : "–";
    getElement("end-time").textContent = bounds ? formatTime(bounds[1]) : "–";
    getElement("timeline").classList.toggle("empty", !this.#clip);
    if (!this.#clip) return;
    const [left, right] = bounds.map((time) => this.#toPercentage(time));
    Object.assign(getElement("span-range").style, { left: `${left}%`, right: `${100 - right}%` });
    getElement("start-handle").style.left = `${left}%`;
    getElement("end-handle").style.left = `${right}%`;
  }

  #toPercentage(time) {
    return 100 * clamp((time - this.#clip.start) / (this.#clip.end - this.#clip.start), 0, 1);
  }
}
