// Displays the input and, above it, a preview or a result, fitted to the viewport or at 100%.

const viewport = document.getElementById('viewport');
const frame = document.getElementById('frame');
const before = document.getElementById('before');
const after = document.getElementById('after');
const actualSize = document.getElementById('actual-size');
const divider = document.getElementById('divider');
const dividerLine = document.getElementById('divider-line');

const displayedBlobs = new Map();  // By element.
let imageSize;                     // Of the result if it is displayed, and otherwise of the input.

function displayBlob(element, blob) {
  if (displayedBlobs.get(element) === blob) return;
  displayedBlobs.set(element, blob);
  URL.revokeObjectURL(element.src);
  element.src = URL.createObjectURL(blob);
}

/** Returns the visible part of the frame, in CSS pixels from its top left corner. */
export function getVisibleArea() {
  return {
    left: viewport.scrollLeft,
    top: viewport.scrollTop,
    width: Math.min(viewport.clientWidth, frame.offsetWidth),
    height: Math.min(viewport.clientHeight, frame.offsetHeight),
  };
}

// The divider's position is relative to the visible area, so that scrolling never hides it.
function positionDivider() {
  const {left, width} = getVisibleArea();
  const position = dividerLine.hidden ? 0 : left + width * divider.value / 100;
  dividerLine.style.left = `${position}px`;
  after.style.clipPath = `inset(0 0 0 ${position}px)`;
}

// Keeps the point at the centre of the viewport in place.
function resizeFrame() {
  if (!imageSize) return;
  const {left, top, width, height} = getVisibleArea();
  const centerX = (left + width / 2) / frame.offsetWidth;
  const centerY = (top + height / 2) / frame.offsetHeight;
  const fittedScale = Math.min(
      (viewport.offsetWidth - 1) / imageSize.width, (viewport.offsetHeight - 1) / imageSize.height);
  const scale = actualSize.checked ? 1 / devicePixelRatio : fittedScale;
  frame.style.width = `${imageSize.width * scale}px`;
  frame.style.height = `${imageSize.height * scale}px`;
  viewport.scrollTo(
      centerX * frame.offsetWidth - viewport.clientWidth / 2,
      centerY * frame.offsetHeight - viewport.clientHeight / 2);
  positionDivider();
}

/** Each photo has `display`, `width` and `height`. `output` is optional. */
export function showPhotos(input, output) {
  document.getElementById('placeholder').hidden = true;
  frame.hidden = false;
  displayBlob(before, input.display);
  if (output) displayBlob(after, output.display);
  after.hidden = dividerLine.hidden = document.getElementById('comparison').hidden = !output;
  imageSize = output ?? input;
  resizeFrame();
}

/** Covers the input with the JPEG file in `base64`. */
export function showPreview(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  displayBlob(after, new Blob([bytes], {type: 'image/jpeg'}));
  after.hidden = false;
}

new ResizeObserver(resizeFrame).observe(viewport, {box: 'border-box'});
actualSize.addEventListener('change', resizeFrame);
viewport.addEventListener('scroll', positionDivider);
divider.addEventListener('input', positionDivider);
dividerLine.addEventListener(
    'pointerdown', (event) => dividerLine.setPointerCapture(event.pointerId));
dividerLine.addEventListener('pointermove', (event) => {
  if (!dividerLine.hasPointerCapture(event.pointerId)) return;
  const {left, width} = getVisibleArea();
  divider.value = 100 * (event.clientX - frame.getBoundingClientRect().left - left) / width;
  positionDivider();
});
