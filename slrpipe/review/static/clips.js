// Loads clips into video elements ahead of time, so that showing one needs no request, decoding or seek.

import { request } from "./api.js";

const CONTEXT_SECONDS = 0.8; // on each side of a span, into which it can be extended
const MAX_CACHED_CLIP_COUNT = 14;
const PREFETCH_CONCURRENCY = 2;
// The encoder rounds timestamps to milliseconds, so a seek to a frame's exact time could show the previous frame.
export const SEEK_OFFSET_SECONDS = 0.002;

/** The rows whose file this browser failed to play as it is, and which the server must encode. */
export const unplayableIndices = new Set();

/** Describe the part of row `index` to load for `span`, which is `[start, end]`, or null for the whole file. */
export function describeClip(index, span) {
  if (!span) {
    return {
      url: `rows/${index}/clip?original=${!unplayableIndices.has(index)}`,
      start: 0,
      end: Infinity,
      seekTime: 0,
    };
  }
  const [start, end] = [Math.max(span[0] - CONTEXT_SECONDS, 0), span[1] + CONTEXT_SECONDS];
  return { url: `rows/${index}/clip?start=${start.toFixed(3)}&end=${end.toFixed(3)}`, start, end, seekTime: span[0] };
}

export class PlaybackError extends Error {
  message = "This browser cannot decode H.264 video.";
}

export class ClipCache {
  #entries = new Map(); // by URL, least recently used first
  #prefetchQueue = [];
  #prefetchCount = 0;
  #currentUrl = null;

  /** Return a promise of the clip to show now. A load for the previous one is cancelled. */
  load(description) {
    const previous = this.#entries.get(this.#currentUrl);
    if (previous && !previous.isSettled && this.#currentUrl !== description.url) this.#evict(this.#currentUrl);
    this.#currentUrl = description.url;
    if (this.#entries.get(description.url)?.hasFailed) this.#evict(description.url); // the file may be back
    return this.#getEntry(description).promise;
  }

  /** Load these clips in order, in place of those of the previous call that have not started. */
  prefetch(descriptions) {
    for (const description of descriptions) if (this.#entries.has(description.url)) this.#getEntry(description);
    this.#prefetchQueue = descriptions.filter(({ url }) => !this.#entries.has(url));
    while (this.#prefetchCount < PREFETCH_CONCURRENCY && this.#prefetchQueue.length) this.#runPrefetcher();
  }

  async #runPrefetcher() {
    this.#prefetchCount++;
    while (this.#prefetchQueue.length) await Promise.allSettled([this.#getEntry(this.#prefetchQueue.shift()).promise]);
    this.#prefetchCount--;
  }

  #getEntry(description) {
    const entry = this.#entries.get(description.url) ?? this.#createEntry(description);
    this.#entries.delete(description.url);
    this.#entries.set(description.url, entry);
    if (this.#entries.size > MAX_CACHED_CLIP_COUNT) {
      this.#evict([...this.#entries.keys()].find((url) => url !== this.#currentUrl));
    }
    return entry;
  }

  #createEntry(description) {
    const entry = { video: document.createElement("video"), controller: new AbortController() };
    entry.promise = loadClip(entry.video, description, entry.controller.signal);
    entry.promise.catch(() => (entry.hasFailed = true)).finally(() => (entry.isSettled = true));
    return entry;
  }

  #evict(url) {
    const { video, controller } = this.#entries.get(url);
    this.#entries.delete(url);
    controller.abort();
    URL.revokeObjectURL(video.src);
    video.removeAttribute("src");
    video.load(); // releases the decoder
  }
}

/** Return the clip, paused at `description.seekTime`. Its `start` and `end` are times in the source file. */
async function loadClip(video, description, signal) {
  const { headers, body } = await request(description.url, { signal }, (response) => response.blob());
  const timing = JSON.parse(headers.get("Clip-Timing"));
  Object.assign(video, { muted: true, playsInline: true, preload: "auto", src: URL.createObjectURL(body) });
  await waitForEvent(video, "loadeddata", signal);
  if (!video.videoWidth) throw new PlaybackError();
  if (description.seekTime > timing.start) {
    video.currentTime = description.seekTime - timing.start + SEEK_OFFSET_SECONDS;
    await waitForEvent(video, "seeked", signal);
  }
  const hasEarlierFrames = description.start > 0 && timing.start < description.start + CONTEXT_SECONDS / 2;
  const hasLaterFrames = timing.isTruncated || timing.end > description.end - CONTEXT_SECONDS / 2;
  return { video, ...timing, hasEarlierFrames, hasLaterFrames };
}

function waitForEvent(video, type, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    video.addEventListener(type, resolve, { once: true });
    video.addEventListener("error", () => reject(new PlaybackError()), { once: true });
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}
