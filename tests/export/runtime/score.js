// Scores ONNX files in ONNX Runtime. Standard input is a JSON list of {path, inputs}, where inputs
// has a list of cells for each input and null is a missing number. Standard output has the results.
import { json } from "node:stream/consumers";
import ort from "onnxruntime-node";

function toTensor(type, cells) {
  const data = type === "string" ? cells : Float64Array.from(cells, (cell) => cell ?? NaN);
  return new ort.Tensor(type, data, [cells.length, 1]);
}

const results = [];
for (const { path, inputs, repeats = 1 } of await json(process.stdin)) {
  const session = await ort.InferenceSession.create(path, { intraOpNumThreads: 1 });
  const feeds = Object.fromEntries(
    session.inputMetadata.map(({ name, type }) => [name, toTensor(type, inputs[name])]),
  );
  let tensors;
  let seconds = Infinity;
  for (let repeat = 0; repeat < repeats; repeat++) {
    const start = process.cpuUsage();
    tensors = await session.run(feeds);
    const { user, system } = process.cpuUsage(start);
    seconds = Math.min(seconds, (user + system) / 1e6);
  }
  const outputs = Object.fromEntries(
    Object.entries(tensors).map(([name, { data }]) => [name, Array.from(data)]),
  );
  results.push({ outputs, seconds, residentBytes: process.memoryUsage.rss() });
  await session.release();
}
console.log(JSON.stringify(results, (_, value) => (typeof value === "bigint" ? Number(value) : value)));
