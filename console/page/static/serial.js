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
