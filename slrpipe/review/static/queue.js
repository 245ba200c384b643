// The rows that match the filters, in order, and the current position among them.
// A decision does not remove its row, so positions are stable until the filters change.

import { requestJson } from "./api.js";

export class RowQueue {
  indices = []; // of rows in the results file
  position = 0;
  reviewedIndices = new Set(); // including the rows whose decision is being saved
  rows = new Map(); // the rows that have been fetched, by index

  /** Fetch the rows that match the `query` string, move to the first pending one, and return the progress. */
  async load(query) {
    const { indices, reviewed, progress } = await requestJson(`queue?${query}`);
    Object.assign(this, { indices, reviewedIndices: new Set(reviewed), rows: new Map() });
    this.position = Math.max(
      indices.findIndex((index) => !this.reviewedIndices.has(index)),
      0,
    );
    return progress;
  }

  get currentRow() {
    return this.rows.get(this.indices[this.position]);
  }

  /** Move to row `index`. If the filters exclude it, insert it at the current position. */
  moveToRow(index) {
    if (!this.indices.includes(index)) this.indices.splice(this.position, 0, index);
    this.position = this.indices.indexOf(index);
  }

  /** Return the positions of the next `count` pending rows, continuing from the start after the last row. */
  findPendingPositions(count) {
    const positions = [];
    for (let offset = 1; offset < this.indices.length && positions.length < count; offset++) {
      const position = (this.position + offset) % this.indices.length;
      if (!this.reviewedIndices.has(this.indices[position])) positions.push(position);
    }
    return positions;
  }

  /** Return the rows at `positions`, fetching those that are not in memory. A position out of range is ignored. */
  async fetchRows(positions) {
    const { rows } = this;
    const indices = [...new Set(positions.map((position) => this.indices[position]))].filter((index) => index >= 0);
    const query = indices
      .filter((index) => !rows.has(index))
      .map((index) => `index=${index}`)
      .join("&");
    for (const row of query ? await requestJson(`rows?${query}`) : [])
      if (!rows.has(row.index)) rows.set(row.index, row);
    return indices.map((index) => rows.get(index));
  }
}
