// An application with no library: it counts votes, and a transaction is "VOTER:CHOICE".
// Run `node votes.js PORT` or `node votes.js SOCKET`. Its state is in memory, so it asks the node to retain
// every block, and the node sends them all again after a restart.
const { createHash } = require("node:crypto");
const { createServer } = require("node:http");

let height = null;
let state = "0".repeat(64);
let last = null; // The latest reply to /execute, for a node that died before it had saved it.
const voters = new Set();
const counts = new Map();

const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const parse = (transaction) => /^(\w{1,64}):(\w{1,64})$/.exec(Buffer.from(transaction, "base64").toString());
const result = (code, text) => ({ code, data: Buffer.from(text).toString("base64") });

function refusal(transaction) {
  const vote = parse(transaction);
  if (!vote) return "write VOTER:CHOICE";
  if (!counts.has(vote[2])) return "that is not one of the choices";
  return voters.has(vote[1]) ? "that voter has voted" : null;
}

function execute(transaction) {
  const reason = refusal(transaction);
  if (reason) return result(1, reason);
  const [text, voter, choice] = parse(transaction);
  voters.add(voter);
  counts.set(choice, counts.get(choice) + 1);
  // The votes that counted fix the state, so a running hash of them will do.
  state = sha256(state + text);
  return result(0, String(counts.get(choice)));
}

const calls = {
  "GET /info": () => [200, { height, state }],
  "POST /init": ({ app_state }) => {
    if (height !== null) return [409, { error: "there is a state already" }];
    for (const choice of app_state?.choices ?? ["yes", "no"]) counts.set(choice, 0);
    [height, state] = [0, sha256(JSON.stringify([...counts.keys()]))];
    return [200, { state }];
  },
  "POST /execute": (block) => {
    if (height === null || block.height !== height + 1) return [409, { error: `the height is ${height}` }];
    const results = block.transactions.map(execute);
    [height, last] = [block.height, { results, state, retain: 1 }];
    return [200, last];
  },
  "GET /results": (_, url) =>
    last && url.searchParams.get("height") === String(height) ? [200, last] : [404, { error: "not kept" }],
  "POST /check": ({ transactions }) => [200, transactions.map(refusal)],
  "POST /query": () => [200, { answer: Object.fromEntries(counts), height }],
};

const server = createServer((request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    let [status, reply] = [404, { error: "there is no such call" }];
    try {
      const url = new URL(request.url, "http://localhost");
      const call = calls[`${request.method} ${url.pathname}`];
      if (call) [status, reply] = call(JSON.parse(Buffer.concat(chunks).toString() || "null"), url);
    } catch (error) {
      [status, reply] = [400, { error: error.message }];
    }
    response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(reply));
  });
});
const place = process.argv[2] ?? "7300";
server.keepAliveTimeout = 0;
server.listen(/^\d+$/.test(place) ? { host: "127.0.0.1", port: Number(place) } : { path: place }, () =>
  console.log(`listening on ${place}`),
);
