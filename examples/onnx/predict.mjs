// Predicts with the model that fit.py wrote. It needs `npm install onnxruntime-web`.
import { readFile } from "node:fs/promises";
import { InferenceSession, Tensor } from "onnxruntime-web";

const orders = [
  { price: 49.9, shop: "Lyon", ordered: "2025-11-03", review: "It came BROKEN!" },
  { price: 12.5, shop: "Tórshavn", ordered: "2025-06-30", review: "Lovely, thank you." },
  { shop: "Porto" },
];

const strings = (name) => new Tensor("string", orders.map((order) => order[name] ?? ""));
const numbers = (read) => new Tensor("float64", Float64Array.from(orders, read));

const session = await InferenceSession.create(await readFile("orders.onnx"));
const { prediction, probabilities } = await session.run({
  price: numbers((order) => order.price ?? NaN),
  shop: strings("shop"),
  ordered: numbers((order) => Date.parse(order.ordered) / 1000),
  review: strings("review"),
});

const classes = probabilities.dims[1];
prediction.data.forEach((label, row) => {
  console.log(label, ...probabilities.data.slice(row * classes, (row + 1) * classes));
});
