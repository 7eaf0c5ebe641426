// Lets any part ask for the page to be drawn again. Requests that are made together cost one drawing.

let draw = () => {};
let isDue = false;

export function onRedraw(callback) {
  draw = callback;
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}
