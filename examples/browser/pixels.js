// Turns a photo into the model's input, as `predict` does. `about` is the content of model.onnx.json.

const MOST_CANVAS_PIXELS = 4096 * 4096;  // the limit on an iPhone

// Resolves to RGB bytes, row by row: the photo upright, in sRGB, on white, and resized.
async function pixelsOf(file, about) {
  await refuseIfDeep(file, about.framing);
  const colorSpaceConversion = about.framing.colour_profiles ? "default" : "none";
  const picture = drawnOnWhite(await createImageBitmap(file, { colorSpaceConversion }));
  const [, rows, columns] = about.input.shape;
  const side = Math.min(picture.width, picture.height);
  const isSquare = about.framing.resize === "central square";
  // A canvas would resize faster, but each browser has its own filter, and that changes close calls.
  const narrow = resizedAndTransposed(picture, isSquare ? side : picture.width, columns);
  const resized = resizedAndTransposed(narrow, isSquare ? side : picture.height, rows);
  return Uint8Array.from(resized.data.filter((_, place) => place % 4 < 3));
}

// A browser keeps only the top 8 bits of a 16-bit PNG, too few to stretch by the model's range.
async function refuseIfDeep(file, framing) {
  const header = new Uint8Array(await file.slice(0, 25).arrayBuffer());
  const isDeepPng = String.fromCharCode(...header.slice(1, 4)) === "PNG" && header[24] === 16;
  if (isDeepPng && framing.value_range) throw new Error("a browser cannot read all 16 bits of this picture");
}

function drawnOnWhite(bitmap) {
  const scale = Math.min(1, Math.sqrt(MOST_CANVAS_PIXELS / (bitmap.width * bitmap.height)));
  const width = Math.floor(bitmap.width * scale), height = Math.floor(bitmap.height * scale);
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

// Resizes the middle `kept` pixels of each row to `size` pixels. The result's rows are the picture's columns,
// so a second call resizes the other way, and turns the picture back.
function resizedAndTransposed({ data, width, height }, kept, size) {
  const result = new Uint8ClampedArray(4 * size * height);
  const step = kept / size;
  for (let column = 0; column < size; column++) {
    const centre = (width - kept) / 2 + (column + 0.5) * step;
    const { first, weights } = filterAround(centre, Math.max(1, step), width);
    for (let row = 0; row < height; row++) {
      for (let channel = 0; channel < 3; channel++) {
        const start = 4 * (row * width + first) + channel;
        let sum = 0;
        for (let tap = 0; tap < weights.length; tap++) sum += weights[tap] * data[start + 4 * tap];
        result[4 * (column * height + row) + channel] = Math.round(sum);
      }
    }
  }
  return { data: result, width: height, height: size };
}

// The bicubic filter, widened by `stretch` so that shrinking smooths. Its weights add up to 1.
function filterAround(centre, stretch, length) {
  const first = Math.max(0, Math.round(centre - 2 * stretch));
  const end = Math.min(length, Math.round(centre + 2 * stretch));
  const weights = Array.from({ length: end - first }, (_, tap) => cubic(Math.abs(first + tap + 0.5 - centre) / stretch));
  const total = weights.reduce((sum, weight) => sum + weight);
  return { first, weights: weights.map(weight => weight / total) };
}

function cubic(distance) {
  if (distance < 1) return 1.5 * distance ** 3 - 2.5 * distance ** 2 + 1;
  if (distance < 2) return -0.5 * distance ** 3 + 2.5 * distance ** 2 - 4 * distance + 2;
  return 0;
}
