"use strict";
// Text from the catalog is only ever set as text or as a link's address, never as markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const DAY = 86400000;
const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -7, ArrowDown: 7, PageUp: -28, PageDown: 28 };
let chosen = null;

const iso = (time) => new Date(time).toISOString().slice(0, 10);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Dates in the texts are stored as distances from the day; see `_relative` in page.py.
function textsOf(numbers, time) {
  const date = (_, separator, offset) => iso(time + offset * DAY).replaceAll("-", separator);
  return numbers.map((number) => data.texts[number].replace(/\x01(-?)\x02(-?\d+)\x03/g, date));
}

function draw() {
  const rows = data.views[`${byId("python").value}|${byId("platform").value}`];
  const nothing = element("p", {}, "The catalog has no nightly for this Python and platform.");
  byId("variants").replaceChildren(...(rows.length ? rows.map(section) : [nothing]));
  const same = chosen && [...document.querySelectorAll("button.day")].find(
    ({ dataset }) => dataset.variant === chosen.dataset.variant && dataset.date === chosen.dataset.date,
  );
  choose(same || null);
}

function section(row) {
  const months = new Map();
  const buttons = row.days.map((detail, offset) => {
    const time = Date.parse(row.start) + offset * DAY;
    const button = dayButton(row, detail, iso(time));
    const month = iso(time).slice(0, 7);
    if (!months.has(month)) {
      months.set(month, []);
      button.style.gridColumnStart = ((new Date(time).getUTCDay() + 6) % 7) + 1;
    }
    months.get(month).push(button);
    return button;
  });
  const summary = [
    `Last set: ${row.lastComplete || "none known"}.`,
    ...(row.retiredOn ? [`Retired: its last ${data.package} is from ${row.retiredOn}.`] : []),
    ...Object.entries(row.changes).slice(-2).map(([date, version]) => `${data.package} ${version} began on ${date}.`),
  ];
  const grids = [...months].reverse().map(([month, days]) =>
    element("div", { className: "month" }, element("h3", {}, month), element("div", { className: "days" }, ...days)),
  );
  const made = element(
    "section", {},
    element("h2", {}, row.variant),
    element("p", {}, ...summary.map((text) => element("span", {}, text))),
    element("div", { className: "months" }, ...grids),
  );
  moveByKeys(made, buttons, buttons.find((b) => b.dataset.date === row.lastComplete) || buttons.at(-1));
  return made;
}

function dayButton(row, detail, date) {
  const cell = data.details[detail][0];
  const [symbol, meaning] = data.legend[cell];
  const change = row.changes[date];
  const title = `${row.variant} ${date}: ${meaning}${change ? `, first of ${change}` : ""}`;
  const className = `day ${cell}${change ? " changed" : ""}`;
  const button = element("button", { type: "button", className, title, tabIndex: -1 }, symbol);
  button.setAttribute("aria-label", title);
  Object.assign(button.dataset, { variant: row.variant, date, detail, number: Number(date.slice(8)) });
  return button;
}

// One tab stop for each variant, and arrow keys within it.
function moveByKeys(container, buttons, stop) {
  stop.tabIndex = 0;
  container.addEventListener("focusin", ({ target }) => {
    stop.tabIndex = -1;
    stop = target;
    stop.tabIndex = 0;
  });
  container.addEventListener("keydown", (event) => {
    const step = { ...KEY_STEPS, Home: -buttons.length, End: buttons.length }[event.key];
    if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    buttons[Math.max(0, Math.min(buttons.length - 1, buttons.indexOf(stop) + step))].focus();
  });
}

function choose(button) {
  chosen?.removeAttribute("aria-pressed");
  chosen = button;
  byId("hint").hidden = Boolean(button);
  byId("chosen").hidden = !button;
  byId("detail").classList.toggle("open", Boolean(button));
  if (!button) return;
  button.setAttribute("aria-pressed", "true");
  const [, ...parts] = data.details[button.dataset.detail];
  const [notes, wheels, requirements] = parts.map((part) => textsOf(part, Date.parse(button.dataset.date)));
  byId("title").textContent = button.title;
  byId("notes").replaceChildren(...notes.map((note) => element("p", {}, note)));
  byId("wheels").replaceChildren(...wheels.map(wheelItem));
  byId("set").hidden = !requirements.length;
  byId("requirements").textContent = requirements.map((line) => `${line}\n`).join("");
  byId("copied").textContent = "";
}

function wheelItem(text) {
  const [name, version, state, href] = text.split("\t");
  const label = `${name} ${version}`;
  const isLink = state !== "gone" && /^https?:\/\//.test(href);
  return element("li", {}, isLink ? element("a", { href }, label) : label, " ", element("span", {}, state));
}

function close() {
  chosen?.focus();
  choose(null);
}

async function copy() {
  let done = true;
  try {
    await navigator.clipboard.writeText(byId("requirements").textContent);
  } catch {
    // There is no clipboard API on plain HTTP.
    getSelection().selectAllChildren(byId("requirements"));
    done = document.execCommand("copy");
  }
  byId("copied").textContent = done ? "Copied" : "Selected: press Ctrl+C";
}

byId("variants").addEventListener("click", ({ target }) => {
  if (!target.matches("button.day")) return;
  choose(target);
  target.scrollIntoView({ block: "nearest" });
  byId("detail").focus({ preventScroll: true });
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && close());
byId("close").addEventListener("click", close);
byId("copy").addEventListener("click", copy);
byId("python").addEventListener("change", draw);
byId("platform").addEventListener("change", draw);
draw();
