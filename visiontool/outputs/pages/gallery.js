"use strict";
// Paths and labels reach the page only as text nodes and properties, never as markup.

const TILE_WIDTH = 260; // at least
const CAPTION_HEIGHT = 72;
const SPARE_ROWS = 2; // above and below the window
const MOST_CHIPS = 6;

const $ = (id) => document.getElementById(id);
const percent = (score) => `${Math.round(score * 100)}%`;
const number = (count) => count.toLocaleString("en");
const folded = (text) => text.normalize().toLowerCase();

let entries = []; // every image
let shown = []; // those that pass the filters, in the chosen order
let viewed = 0; // the viewer's position in `shown`
let largeViews = 0;
const tiles = new Map(); // the elements that exist now, by position in `shown`

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function setVariables(target, variables) {
  for (const [name, value] of Object.entries(variables)) {
    target.style.setProperty(`--${name}`, value);
  }
  return target;
}

function readEntry(script) {
  const entry = JSON.parse(script.textContent);
  for (const group of entry.groups) group.best = Math.max(...group.scores);
  entry.searched = folded(entry.path);
  entry.name = entry.path + ("frame" in entry ? ` · frame ${entry.frame}` : "");
  entry.pictures = () => script.nextElementSibling.textContent.split(" ").filter(Boolean);
  return entry;
}

// Filtering. A group is one task's findings of one label in one image.

function groupFilter() {
  const [task, label, least] = [$("task").value, $("label").value, $("score").value / 100];
  return (group) =>
    (!task || group.task === task) && (!label || group.label === label) && group.best >= least;
}

function applyFilters() {
  const matches = groupFilter();
  const sought = folded($("search").value);
  const narrowed = $("task").value || $("label").value || $("score").value > 0;
  const isOfKind = {
    all: (entry) => !narrowed || entry.matching.length,
    empty: (entry) => !entry.error && !entry.matching.length,
    failed: (entry) => entry.error,
  }[$("kind").value];
  for (const entry of entries) {
    entry.matching = entry.groups.filter(matches).sort((a, b) => b.best - a.best);
  }
  shown = entries.filter((entry) => isOfKind(entry) && entry.searched.includes(sought));
  const direction = Number($("order").value);
  const best = (entry) => entry.matching[0]?.best ?? 0;
  if (direction) shown.sort((a, b) => direction * (best(a) - best(b)));

  const failed = shown.filter((entry) => entry.error).length;
  $("count").textContent =
    `${number(shown.length)} of ${number(entries.length)} images` +
    (failed ? `, ${number(failed)} failed` : "");
  $("score-shown").value = `${$("score").value}%`;
  $("none").hidden = shown.length > 0;
  tiles.clear();
  $("grid").replaceChildren();
  scrollTo(0, 0);
  layOut();
}

function listLabels() {
  const [task, chosen] = [$("task").value, $("label").value];
  const counts = new Map(chosen ? [[chosen, 0]] : []);
  for (const entry of entries) {
    const groups = entry.groups.filter((group) => !task || group.task === task);
    for (const label of new Set(groups.map((group) => group.label))) {
      counts.set(label, (counts.get(label) ?? 0) + 1);
    }
  }
  $("label").length = 1;
  for (const label of [...counts.keys()].sort(new Intl.Collator().compare)) {
    const text = `${label} (${number(counts.get(label))})`;
    $("label").add(new Option(text, label, false, label === chosen));
  }
}

// The grid

function layOut() {
  const grid = $("grid");
  const columns = Math.max(1, Math.floor(grid.clientWidth / TILE_WIDTH));
  const rowHeight = Math.round((0.72 * grid.clientWidth) / columns) + CAPTION_HEIGHT;
  const rows = Math.ceil(shown.length / columns);
  setVariables(grid, { columns, rows, "row-height": `${rowHeight}px` });

  const top = -grid.getBoundingClientRect().top;
  const first = Math.max(0, Math.floor(top / rowHeight) - SPARE_ROWS) * columns;
  const endRow = Math.ceil((top + innerHeight) / rowHeight) + SPARE_ROWS;
  const end = Math.min(shown.length, endRow * columns);
  for (const [position, tile] of tiles) {
    if (position < first || position >= end) {
      tile.remove();
      tiles.delete(position);
    }
  }
  // From the last to the first, so that the Tab key meets them in order.
  for (let position = end - 1; position >= first; position--) {
    if (!tiles.has(position)) {
      tiles.set(position, grid.insertBefore(makeTile(position), tiles.get(position + 1) ?? null));
    }
    const place = { row: Math.floor(position / columns), column: position % columns };
    setVariables(tiles.get(position), place);
  }
}

function makeTile(position) {
  const entry = shown[position];
  const isBestOfLabel = (group, at, all) => all.findIndex((g) => g.label === group.label) === at;
  const chips = entry.matching.filter(isBestOfLabel).slice(0, MOST_CHIPS);
  const tile = element(
    "button",
    "tile card",
    element("span", "picture", makePicture(entry, entry.pictures()[0])),
    element("span", "path", Object.assign(element("bdi", "", entry.name), { dir: "ltr" })),
    element("span", "chips", ...chips.map((g) => makeLabel(g, "chip", ` ${percent(g.best)}`))),
  );
  return Object.assign(tile, { title: entry.name, onclick: () => view(position) });
}

function makePicture(entry, source) {
  if (entry.error) return element("span", "bad", entry.error);
  return Object.assign(new Image(), { src: source, alt: "" });
}

function makeLabel(group, className, ...rest) {
  const parts = [element("span", "swatch"), element("bdi", "", group.label), ...rest];
  return setVariables(element("span", className, ...parts), { colour: `#${group.colour}` });
}

// The viewer

function view(position) {
  const entry = shown[position];
  if (!entry) return;
  viewed = position;
  const pictures = entry.pictures();
  $("stage").replaceChildren(makePicture(entry, pictures.at(-1)));
  $("position").textContent = `${number(position + 1)} of ${number(shown.length)}`;
  $("name").textContent = entry.name;
  const about = [
    entry.width && `${entry.width} × ${entry.height}`,
    "time" in entry && `at ${entry.time} s`,
    pictures.length === 1 && `only the first ${number(largeViews)} images have a large view`,
  ];
  $("about").textContent = about.filter(Boolean).join(" · ");
  $("findings").replaceChildren(...entry.groups.flatMap(makeRows));
  if (!$("viewer").open) $("viewer").showModal();
}

function makeRows(group, at, groups) {
  const scores = element("td", "number", group.scores.map(percent).join(", "));
  const row = element("tr", "", element("td", "", makeLabel(group, "")), scores);
  const heading = element("tr", "", Object.assign(element("th", "", group.task), { colSpan: 2 }));
  return group.task === groups[at - 1]?.task ? [row] : [heading, row];
}

function start(limits) {
  largeViews = limits.largeViews;
  entries = Array.from(document.querySelectorAll('script[type="application/json"]'), readEntry);
  if (limits.total > entries.length) {
    $("limit").textContent =
      `This page is full: it holds the first ${number(entries.length)} ` +
      `of ${number(limits.total)} images.`;
  }
  const tasks = new Set(entries.flatMap((entry) => entry.groups.map((group) => group.task)));
  for (const task of tasks) $("task").add(new Option(task, task));
  $("task").hidden = tasks.size < 2;

  $("task").oninput = listLabels;
  $("filters").oninput = applyFilters;
  $("filters").onsubmit = (event) => event.preventDefault();
  $("previous").onclick = () => view(viewed - 1);
  $("next").onclick = () => view(viewed + 1);
  $("close").onclick = () => $("viewer").close();
  $("viewer").onclick = (event) => {
    if (event.target === $("viewer")) $("viewer").close(); // on the backdrop
  };
  $("viewer").onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) view(viewed + step);
  };
  addEventListener("scroll", layOut);
  addEventListener("resize", layOut);
  listLabels();
  applyFilters();
}
