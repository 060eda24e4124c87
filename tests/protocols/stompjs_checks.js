// Runs in Chromium, after the @stomp/stompjs bundle. Each check returns what the test compares.

async function connect(settings, options = {}) {
  const client = new StompJs.Client({
    brokerURL: settings.url,
    connectHeaders: { login: settings.user, passcode: settings.password },
    reconnectDelay: 0,
    ...options,
  });
  await new Promise((resolve, reject) => {
    client.onConnect = resolve;
    client.onStompError = (frame) => reject(new Error(frame.headers.message));
    client.activate();
  });
  return client;
}

// Subscribes, and gives a function that waits for the next message.
function inbox(client, destination, headers = {}) {
  const stream = new ReadableStream({
    start: (queue) => void client.subscribe(destination, (message) => queue.enqueue(message), headers),
  }).getReader();
  return async () => (await stream.read()).value;
}

const checks = {
  async textBytesAndHeaders(settings) {
    const client = await connect(settings);
    const destination = settings.queue;
    const next = inbox(client, destination);
    client.publish({ destination, body: "é 😀", headers: { note: "a:b\nc" }, skipContentLengthHeader: true });
    client.publish({ destination, binaryBody: new Uint8Array([0, 255]) });
    const [text, bytes] = [await next(), await next()];
    return [client.connectedVersion, client.webSocket.protocol, text.body, text.headers.note, [...bytes.binaryBody]];
  },

  async olderVersions(settings) {
    const seen = [];
    for (const version of ["1.0", "1.1"]) {
      const client = await connect(settings, { stompVersions: new StompJs.Versions([version]) });
      const next = inbox(client, settings.queue, { ack: "client" });
      client.publish({ destination: settings.queue, body: version });
      const message = await next();
      await new Promise((resolve) => {
        client.watchForReceipt("r", resolve);
        message.ack({ receipt: "r" });
      });
      seen.push([client.connectedVersion, message.body]);
      await client.deactivate();
    }
    return seen;
  },

  async nackAndTransactions(settings) {
    const client = await connect(settings);
    const destination = settings.queue;
    const next = inbox(client, destination, { ack: "client-individual" });
    for (const ending of ["abort", "commit"]) {
      const transaction = client.begin();
      client.publish({ destination, body: ending, headers: { transaction: transaction.id } });
      transaction[ending]();
    }
    (await next()).nack();
    const again = await next();
    return [again.body, again.headers.redelivered];
  },

  async largeMessage(settings) {
    const client = await connect(settings);
    const next = inbox(client, settings.queue);
    client.publish({ destination: settings.queue, binaryBody: new Uint8Array(16 * 1024 * 1024).fill(200) });
    return (await next()).binaryBody.length;
  },

  async heartBeats(settings) {
    const client = await connect(settings, { heartbeatIncoming: 100, heartbeatToleranceMultiplier: 100 });
    await new Promise((resolve) => client.webSocket.addEventListener("message", (event) => {
      if (event.data === "\n") resolve();
    }));
    return client.connected;
  },

  async noLogin(settings) {
    return connect(settings, { connectHeaders: {} }).catch((error) => error.message);
  },
};
