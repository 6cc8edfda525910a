// Shows what the server estimated, and offers the output file for download.

const kernelCanvas = document.getElementById('kernel');
const download = document.getElementById('download');

function describeBlur(blur) {
  if (blur.kernel) return `shake, ${blur.kernel.tensor.width} × ${blur.kernel.tensor.height} px`;
  if (blur.motion) return `motion, ${blur.motion.length.toFixed(1)} px`;
  if (blur.defocus_radius) return `defocus, ${blur.defocus_radius.toFixed(1)} px`;
  return `Gaussian, ${blur.gaussian_std.toFixed(1)} px`;
}

function listDetails(result) {
  const details = {Size: `${result.shape.width} × ${result.shape.height}`};
  if (result.estimated_blur) details.Blur = describeBlur(result.estimated_blur);
  if (result.noise > 0) details.Noise = `${(100 * result.noise).toPrecision(2)}% of full scale`;
  if (result.missing_pixel_count > 0) {
    details.Filled = `${result.missing_pixel_count.toLocaleString('en')} pixels`;
  }
  return details;
}

function drawKernel({width, height, values}) {
  Object.assign(kernelCanvas, {width, height});
  const maxValue = values.reduce((a, b) => Math.max(a, b));
  const image = new ImageData(width, height);
  values.forEach((value, index) => {
    const level = 255 * Math.sqrt(value / maxValue);
    image.data.set([level, level, level, 255], 4 * index);
  });
  kernelCanvas.getContext('2d').putImageData(image, 0, 0);
}

function createElement(tag, textContent) {
  return Object.assign(document.createElement(tag), {textContent});
}

/** Returns a sentence for the status line. `result` is a Result message. */
export function describeOutcome(result) {
  if (result.already_sharp) return 'No blur was detected. The photo is unchanged.';
  if (result.blur_unidentified) return 'The blur could not be estimated. The photo is unchanged.';
  if (result.missing_pixel_count === 0) return 'No damage was detected. The photo is unchanged.';
  return result.misfit ? 'Done, but the result does not fit the input well.' : 'Done.';
}

/** `photo` has `file`, `name` and `result`. With no `photo`, it hides the panel. */
export function showResult(photo) {
  document.getElementById('result').hidden = !photo;
  if (!photo) return;
  const {result} = photo;
  document.getElementById('details').replaceChildren(
      ...Object.entries(listDetails(result))
          .flatMap(([name, value]) => [createElement('dt', name), createElement('dd', value)]));
  const kernel = result.parametric_kernel ?? result.estimated_blur?.kernel.tensor;
  kernelCanvas.hidden = !kernel;
  if (kernel) drawKernel(kernel);
  URL.revokeObjectURL(download.href);
  download.href = URL.createObjectURL(photo.file);
  download.download = photo.name;
}
