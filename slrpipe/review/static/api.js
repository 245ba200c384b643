// Requests to the server. URLs are relative to the page's, which contains the token.

/** The server does not answer, or is a new process with another token. */
export class ConnectionError extends Error {}

/** Return the response's headers and its body, which `readBody` extracts. Throw unless the request succeeds. */
export async function request(url, options, readBody) {
  let response, body;
  try {
    response = await fetch(url, options);
    body = await (response.ok ? readBody(response) : response.text());
  } catch (error) {
    throw error.name === "AbortError" ? error : new ConnectionError("The server is not answering.");
  }
  if (response.ok) return { headers: response.headers, body };
  if (response.status === 403) throw new ConnectionError("The server was restarted.");
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? JSON.parse(body).error : `${response.status} ${body}`);
}

export async function requestJson(url, { method = "GET", body, timeoutMs = 20_000 } = {}) {
  const options = {
    method,
    body: body && JSON.stringify(body),
    keepalive: method !== "GET",
    signal: AbortSignal.timeout(timeoutMs),
  };
  return (await request(url, options, (response) => response.json())).body;
}
