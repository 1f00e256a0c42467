// A game server on Agones' own client. Each line of input is a call, [name, ...arguments]. Each line of output is a
// call's outcome, or a GameServer from its watch.
const readline = require("node:readline");
const AgonesSDK = require("@google-cloud/agones-sdk");

const say = (line) => console.log(JSON.stringify(line));

async function main() {
  const sdk = new AgonesSDK();
  await sdk.connect();
  sdk.watchGameServer((watched) => say({ watched }), () => {});
  setInterval(() => sdk.health(() => {}), 500);
  await sdk.ready();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, ...args] = JSON.parse(line);
    const owner = [sdk, sdk.beta, sdk.alpha].find((each) => name in each);
    await owner[name](...args).then(
      (result) => say({ outcome: result ?? null }),
      (error) => say({ outcome: { code: error.code, details: error.details } }),
    );
  }
  process.exit();
}

main();
