// The state of the page: the photos so far, the current result, and the call in progress.

import {convertForDisplay, reconstruct} from './api.js';
import {editMask, exportMask} from './mask_editor.js';
import {describeOutcome, showResult} from './result_panel.js';
import {showPhotos, showPreview} from './viewer.js';

const getElement = (id) => document.getElementById(id);
const settings = getElement('settings').elements;

const FORMATS = {
  png: {name: 'FORMAT_PNG', extensions: /\.png$/i},
  jpg: {name: 'FORMAT_JPEG', extensions: /\.jpe?g$/i},
  webp: {name: 'FORMAT_WEBP', extensions: /\.webp$/i},
  tif: {name: 'FORMAT_TIFF', extensions: /\.(tiff?|npy)$/i},
};

// A photo has the blobs `file` and `display`, and `name`, `width`, `height` and the mask's
// `strokes`. An output also has its `result`.
let inputs = [];  // The opened photo, and then each output that another step was applied to.
let output;
let callController;  // An AbortController, while a call is in progress.

function render() {
  const input = inputs.at(-1);
  const isBusy = Boolean(callController);
  getElement('controls').disabled = isBusy || !input;
  getElement('settings').hidden = Boolean(output);
  getElement('running').hidden = !isBusy;
  getElement('back').hidden = isBusy || !(output || inputs.length > 1);
  getElement('back').textContent = output ? 'Change the settings' : 'Return to the last result';
  for (const element of document.querySelectorAll('[data-task]')) {
    element.hidden = element.dataset.task !== settings.task.value;
  }
  settings.strength.disabled = settings.task.value !== 'denoise';
  showResult(isBusy ? undefined : output);
  editMask(!isBusy && !output && settings.task.value === 'inpaint' ? input : undefined);
  if (!input) return;
  getElement('photo-name').textContent = `${input.name}, ${input.width} × ${input.height}`;
  showPhotos(input, isBusy ? undefined : output);
}

function focusNextAction() {
  const nextId = inputs.length > 0 ? 'restore' : 'open';
  getElement(output ? 'download' : nextId).focus({preventScroll: true});
}

function showStatus(text) {
  getElement('status').textContent = text;
}

function formatDuration(seconds) {
  return seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
}

function showUpdate({queued, progress}) {
  if (queued?.estimated_wait_seconds >= 1) {
    const wait = formatDuration(queued.estimated_wait_seconds);
    showStatus(`The job is number ${queued.position} in the queue, and starts in about ${wait}.`);
  }
  if (!progress) return;
  getElement('progress').value = progress.fraction;
  showStatus(`About ${formatDuration(progress.estimated_seconds_left)} left.`);
  if (progress.preview_jpeg) showPreview(progress.preview_jpeg);
}

/** Runs `call(signal)`, which returns the final status, in place of any call in progress. */
async function runCall(initialStatus, call) {
  callController?.abort();
  const controller = callController = new AbortController();
  getElement('error').textContent = '';
  getElement('progress').removeAttribute('value');
  showStatus(initialStatus);
  render();
  getElement('cancel').focus({preventScroll: true});
  const [outcome] = await Promise.allSettled([call(controller.signal)]);
  if (callController !== controller) return;
  callController = undefined;
  showStatus(outcome.value ?? (controller.signal.aborted ? 'Cancelled.' : ''));
  if (outcome.reason && !controller.signal.aborted) {
    // fetch reports a network failure as a TypeError.
    getElement('error').textContent = outcome.reason instanceof TypeError ?
        `Cannot reach recon ui; is it still running? (${outcome.reason.message})` :
        outcome.reason.message;
  }
  render();
  focusNextAction();
}

// The server decodes the file, so that the mask's coordinates are those that it will use.
async function loadPhoto(file, name, signal, isDisplayable = false) {
  const display = isDisplayable ? file : await convertForDisplay(file, signal);
  const image = Object.assign(new Image(), {src: URL.createObjectURL(display)});
  await new Promise((resolve, reject) => {
    image.onload = resolve;
    image.onerror = () => reject(new Error('This browser cannot display the photo.'));
  }).finally(() => URL.revokeObjectURL(image.src));
  signal.throwIfAborted();
  return {file, display, name, width: image.naturalWidth, height: image.naturalHeight, strokes: []};
}

function openFile(file) {
  if (!file) return;
  runCall(`Opening ${file.name}.`, async (signal) => {
    inputs = [await loadPhoto(file, file.name, signal)];
    output = undefined;
    settings.format.value =
        Object.keys(FORMATS).find((key) => FORMATS[key].extensions.test(file.name)) ?? 'png';
    return '';
  });
}

function buildRequest() {
  const degradations = {
    deblur: {blur: {}},
    denoise: {noise_only: {}},
    upscale: {downscale: {factor: Number(settings.factor.value)}},
    inpaint: {mask: {}},
    detect: {mask: {detect: {}}},
  };
  return {
    degradation: degradations[settings.task.value],
    solver: settings.task.value === 'denoise' ? {strength: settings.strength.valueAsNumber} : {},
    quality: settings.quality.value,
    format: FORMATS[settings.format.value].name,
    strip_metadata: settings.strip_metadata.checked,
    preview_every: 1,
  };
}

function restoreInput() {
  runCall('Analysing the photo.', async (signal) => {
    const files = {image: inputs.at(-1).file};
    if (settings.task.value === 'inpaint') files.mask = await exportMask();
    const {result, file} = await reconstruct(buildRequest(), files, signal, showUpdate);
    const extension = settings.format.value;
    const name = `${inputs[0].name.replace(/\.[^.]*$/, '')}-restored.${extension}`;
    output = {...await loadPhoto(file, name, signal, extension !== 'tif'), result};
    return describeOutcome(result);
  });
}

function setOutput(photo) {
  output = photo;
  showStatus('');
  getElement('error').textContent = '';
  render();
  focusNextAction();
}

getElement('open').addEventListener('click', () => getElement('file').click());
getElement('file').addEventListener('change', ({target}) => {
  openFile(target.files[0]);
  target.value = '';
});
document.addEventListener('paste', (event) => openFile(event.clipboardData.files[0]));
document.addEventListener('dragover', (event) => event.preventDefault());
document.addEventListener('drop', (event) => {
  event.preventDefault();
  openFile(event.dataTransfer.files[0]);
});
getElement('settings').addEventListener('change', render);
getElement('settings').addEventListener('submit', (event) => {
  event.preventDefault();
  restoreInput();
});
getElement('cancel').addEventListener('click', () => callController.abort());
getElement('continue').addEventListener('click', () => {
  inputs.push(output);
  setOutput(undefined);
});
// It discards the result or, if there is none, returns to the previous step's result.
getElement('back').addEventListener('click', () => setOutput(output ? undefined : inputs.pop()));
window.addEventListener('beforeunload', (event) => {
  if (callController) event.preventDefault();
});
render();
