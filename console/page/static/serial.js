// One request of a kind is open at a time. Calls made meanwhile become one more, and `isCurrent` tells the open one so.
export function serial(work) {
  let [running, again] = [false, false];
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await work(() => !again);
      }
    } finally {
      running = false;
    }
  };
}

const READ_BACK_MS = 60_000;

// Each question reads a little further back in the history. Returns whether an answer is worth asking for again.
export function readingBack() {
  const deadline = performance.now() + READ_BACK_MS;
  return (answer) => Boolean(answer.readingBack) && !document.hidden && performance.now() < deadline;
}
