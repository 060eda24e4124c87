// rhea: answers requests for quotes, and publishes each on a topic. Needs `npm install rhea`.
const rhea = require("rhea");

const PRICES = new Map([["tea", 3], ["coffee", 4]]);
const url = new URL(process.env.WAYPOST_AMQP_URL ?? "amqp://127.0.0.1:61616");
const connection = rhea.connect({
  host: url.hostname,
  port: url.port,
  username: process.env.WAYPOST_USER ?? "admin",
  password: process.env.WAYPOST_PASSWORD,
});
const anywhere = connection.open_sender({ target: {} }); // Each message says where it goes.
// One at a time, since rhea gives neighbouring messages the outcome of the first.
const requests = connection.open_receiver({
  source: "examples/enquiries",
  autoaccept: false,
  credit_window: 1,
});

requests.on("receiver_open", () => console.log("Taking requests"));
requests.on("message", ({ message, delivery }) => {
  const { item, count } = message.body;
  if (!PRICES.has(item)) {
    // It goes to the dead-letter queue, with this reason.
    delivery.reject({ condition: "amqp:not-found", description: `We have no ${item}.` });
    return;
  }
  const total = PRICES.get(item) * count;
  const body = `${count} ${item}: ${total}`;
  const id = message.message_id;
  const correlation_id = Buffer.isBuffer(id) ? rhea.types.wrap_uuid(id) : id;
  anywhere.send({ to: message.reply_to, correlation_id, body });
  anywhere.send({ to: "examples/quoted", durable: true, application_properties: { total }, body });
  delivery.accept();
});
