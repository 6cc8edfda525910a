// Paints the mask with a pointer or the keyboard. The canvas has the photo's size, and is a
// rendering of a list of strokes, so that undoing stores no copy of it.

import {getVisibleArea} from './viewer.js';

const viewport = document.getElementById('viewport');
const canvas = document.getElementById('mask');
const cursor = document.getElementById('brush-cursor');
const settings = document.getElementById('settings').elements;
const context = canvas.getContext('2d');

const DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

let strokes = [];  // Each has `erases`, `width` and `points`, in the photo's pixels.
let activeStroke;
let cursorPoint;

/** Returns the number of the photo's pixels per CSS pixel. */
function getScale() {
  return canvas.width / canvas.getBoundingClientRect().width;
}

function drawSegment({erases, width, points}, index) {
  context.globalCompositeOperation = erases ? 'destination-out' : 'source-over';
  context.strokeStyle = context.fillStyle = '#ff2d78';
  context.lineWidth = width;
  context.lineCap = 'round';
  context.beginPath();
  if (index === 0) {
    context.arc(...points[0], width / 2, 0, 2 * Math.PI);
    context.fill();
  } else {
    context.moveTo(...points[index - 1]);
    context.lineTo(...points[index]);
    context.stroke();
  }
}

function redrawStrokes() {
  context.clearRect(0, 0, canvas.width, canvas.height);
  for (const stroke of strokes) stroke.points.forEach((_, index) => drawSegment(stroke, index));
}

function moveCursor(point) {
  cursorPoint = point;
  cursor.hidden = false;
  cursor.style.left = `${100 * point[0] / canvas.width}%`;
  cursor.style.top = `${100 * point[1] / canvas.height}%`;
  cursor.style.width = `${settings.brush.value}px`;
  if (activeStroke) drawSegment(activeStroke, activeStroke.points.push(point) - 1);
}

function startStroke(point) {
  const erases = settings.tool.value === 'erase';
  activeStroke = {erases, width: settings.brush.value * getScale(), points: []};
  strokes.push(activeStroke);
  moveCursor(point);
}

function endStroke() {
  activeStroke = undefined;
}

function undoStroke() {
  endStroke();
  strokes.pop();
  redrawStrokes();
}

// It is a stroke that erases everything, so that it can be undone.
function clearMask() {
  strokes.push({erases: true, width: 3 * (canvas.width + canvas.height), points: [[0, 0]]});
  drawSegment(strokes.at(-1), 0);
}

function getPointerPoint(event) {
  const {left, top} = canvas.getBoundingClientRect();
  return [(event.clientX - left) * getScale(), (event.clientY - top) * getScale()];
}

function handleBrushKey(event) {
  const direction = DIRECTIONS[event.key];
  if (canvas.hidden || settings.tool.value === 'pan' || !(direction || event.key === ' ')) return;
  event.preventDefault();
  const {left, top, width, height} = getVisibleArea();
  cursorPoint ??= [(left + width / 2) * getScale(), (top + height / 2) * getScale()];
  if (!direction || (event.shiftKey && !activeStroke)) startStroke(cursorPoint);
  if (!event.shiftKey) endStroke();
  if (!direction) return;
  const distance = settings.brush.value * getScale() / 2;
  const limits = [canvas.width, canvas.height];
  moveCursor(cursorPoint.map(
      (value, axis) => Math.min(Math.max(value + direction[axis] * distance, 0), limits[axis])));
  cursor.scrollIntoView({block: 'nearest', inline: 'nearest'});
}

/** Edits the array `photo.strokes` in place. With no `photo`, it hides the mask. */
export function editMask(photo) {
  canvas.hidden = !photo;
  cursor.hidden = true;
  canvas.classList.toggle('panning', settings.tool.value === 'pan');
  if (!photo || strokes === photo.strokes) return;
  ({strokes, width: canvas.width, height: canvas.height} = photo);
  cursorPoint = undefined;
  redrawStrokes();
}

/** Returns a PNG with the strokes on a transparent background. */
export async function exportMask() {
  if (strokes.length === 0) throw new Error('Paint over what should be removed first.');
  const mask = await new Promise((resolve) => canvas.toBlob(resolve));
  if (!mask) throw new Error('The photo is too large for this browser to make a mask of.');
  return mask;
}

canvas.addEventListener('pointerdown', (event) => {
  if (event.button !== 0 || !event.isPrimary) return;
  canvas.setPointerCapture(event.pointerId);
  startStroke(getPointerPoint(event));
});
canvas.addEventListener('pointermove', (event) => {
  if (event.isPrimary) moveCursor(getPointerPoint(event));
});
canvas.addEventListener('lostpointercapture', endStroke);
canvas.addEventListener('pointerleave', () => cursor.hidden = true);
viewport.addEventListener('keydown', handleBrushKey);
viewport.addEventListener('blur', () => cursor.hidden = true);
document.addEventListener('keyup', (event) => {
  if (event.key === 'Shift') endStroke();
});
document.addEventListener('keydown', (event) => {
  if (canvas.hidden || event.key !== 'z' || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  undoStroke();
});
document.getElementById('undo-stroke').addEventListener('click', undoStroke);
document.getElementById('clear-mask').addEventListener('click', clearMask);
