// Calls the endpoints that forwarding.h describes.

const NEWLINE = 10;

/**
 * Posts `fields`, and passes each message before the result to `onMessage`.
 * @return {!Promise<{result: !Object, file: !Blob}>}
 */
async function post(path, fields, signal, onMessage) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  const response = await fetch(path, {method: 'POST', body, signal});
  if (response.status === 413) throw new Error('The file is larger than the limit of 256 MiB.');
  if (!response.ok) throw new Error(await response.text() || response.statusText);

  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  const chunks = [];
  let line = '';
  let result;
  for (let {value} = await reader.read(); value; {value} = await reader.read()) {
    while (!result && value.includes(NEWLINE)) {
      const end = value.indexOf(NEWLINE);
      const message = JSON.parse(line + decoder.decode(value.subarray(0, end)));
      line = '';
      value = value.subarray(end + 1);
      if ('error' in message) throw new Error(message.error);
      result = message.result;
      if (!result) onMessage(message);
    }
    if (result) {
      chunks.push(value);
    } else {
      line += decoder.decode(value, {stream: true});
    }
  }
  if (!result) throw new Error('The connection closed before the result arrived.');
  return {result, file: new Blob(chunks)};
}

/** Returns `image` as a PNG that has the server's orientation and size. */
export async function convertForDisplay(image, signal) {
  return (await post('convert', {image}, signal)).file;
}

/** `request` is a ReconstructRequest, and `files` has the blobs `image` and optionally `mask`. */
export function reconstruct(request, files, signal, onMessage) {
  return post('reconstruct', {request: JSON.stringify(request), ...files}, signal, onMessage);
}
