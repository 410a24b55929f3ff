// Patches, photos and heatmaps, cut from the embedded sheets when they scroll into view.

const hasImages = Boolean(data.sheets);
const slots = new Map(data.sheets?.rows.map((row, slot) => [row, slot]));
const WHOLE = [0, 0, 1, 1];
const sheets = new Map();

function sheet(index) {
  if (!sheets.has(index)) {
    const src = `data:image/${data.sheets.kind};base64,${$("#sheets").children[index].textContent}`;
    const image = h("img", { src });
    sheets.set(index, new Promise((resolve) => (image.onload = () => resolve(image))));
  }
  return sheets.get(index);
}

/** Draws a box of an image, given in fractions of its sides, as a square on a canvas. */
async function drawImage(context, row, [left, top, right, bottom], x, y, size) {
  const { side, across } = data.sheets;
  const slot = slots.get(row) % across ** 2;
  const image = await sheet(Math.floor(slots.get(row) / across ** 2));
  const corner = [(slot % across) + left, Math.floor(slot / across) + top];
  context.drawImage(image, ...[...corner, right - left, bottom - top].map((part) => part * side), x, y, size, size);
}

const inView = new IntersectionObserver(
  (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && target.paint()),
  { rootMargin: "400px" },
);

/** A canvas that `draw(context)` fills when it is first needed. It is nothing in a report without images. */
function picture(label, width, height, draw) {
  if (!hasImages) return null;
  const canvas = h("canvas.pending", { width, height, role: "img", "aria-label": label });
  canvas.paint = async () => {
    inView.unobserve(canvas);
    await draw(Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" }));
    canvas.classList.remove("pending");
  };
  inView.observe(canvas);
  return canvas;
}

/** A grid of [row, box] pairs. */
function tiles(label, cells, columns, rows, size) {
  const gap = Math.round(size * columns * 0.012);
  const at = (position) => position * (size + gap);
  return picture(label, at(columns) - gap, at(rows) - gap, (context) =>
    Promise.all(
      cells.map(([row, box], k) => drawImage(context, row, box, at(k % columns), at(Math.floor(k / columns)), size)),
    ),
  );
}

const boxed = (patches) => patches.map(([row, peak]) => [row, data.boxes[peak]]);
const mosaic = (attribute) =>
  tiles(`The strongest patches of attribute ${attribute.id}`, boxed(attribute.patches), 3, 3, 112);

function portrait(node, count = 4) {
  const rows = photosOf(node);
  const across = count === 4 && rows.length === 4 ? 2 : 1;
  const cells = rows.slice(0, across ** 2).map((row) => [row, WHOLE]);
  return tiles(`Images of ${node.title}`, cells, across, across, count === 4 ? 340 / across : 224);
}

/** A whole image with a box around each of `peaks`, numbered if there are several. */
function photo(row, peaks) {
  const boxes = peaks.map((peak, rank) => {
    const [left, top, right, bottom] = data.boxes[peak];
    const place = { "--x": left, "--y": top, "--w": right - left, "--h": bottom - top };
    return h(`span.box.rank${rank}`, place, peaks.length > 1 && h("i", rank + 1));
  });
  const canvas = tiles(`An image of ${nodes[data.labels[row]].title}`, [[row, WHOLE]], 1, 1, 448);
  return canvas && h("div.photo", canvas, boxes.reverse());
}

const HEAT = [
  [10, 8, 60],
  [90, 20, 120],
  [200, 55, 85],
  [250, 145, 20],
  [255, 245, 140],
];

/** The image of an attribute's `rank`th strongest patch, in grey, under the attribute's map; nothing if not stored. */
function heatmap(attribute, rank) {
  const [height, width] = data.grid;
  const levels = bytesOf(attribute.heatmaps).subarray(rank * height * width, (rank + 1) * height * width);
  if (!levels.length) return null;
  return picture(`Heatmap of attribute ${attribute.id}`, 336, 336, async (context) => {
    await drawImage(context, attribute.patches[rank][0], WHOLE, 0, 0, 336);
    Object.assign(context, { globalCompositeOperation: "saturation" }).fillRect(0, 0, 336, 336);
    const colours = [...levels].flatMap((level) => {
      const position = (level / 256) * (HEAT.length - 1);
      const [low, high] = HEAT.slice(Math.floor(position));
      return [...low.map((value, channel) => value + (high[channel] - value) * (position % 1)), 165];
    });
    const overlay = await createImageBitmap(new ImageData(Uint8ClampedArray.from(colours), width, height));
    Object.assign(context, { globalCompositeOperation: "source-over" }).drawImage(overlay, 0, 0, 336, 336);
  });
}
