# What the examples in this folder use: waypost apply examples/definitions.yaml --yes
queues:
  examples.orders: {bind: examples/orders}
  examples.words: {bind: examples/words}
  examples.bodies: {bind: examples/bodies}
  examples.parcels: {bind: examples/parcels}
  examples.jobs: {bind: examples/jobs}
  examples.accounts: {bind: examples/accounts}
  examples.unbilled: {bind: examples/unbilled}
  examples.invoices: {bind: examples/invoices}
  examples.shouting: {bind: examples/shouting}
  examples.quotes: {bind: examples/quotes}
  examples.billable: {bind: examples/billable}
  examples.billed: {bind: examples/billed}
  examples.enquiries: {bind: examples/enquiries}
  examples.ledger: {bind: examples/ledger, exclusive: true}
  examples.prices: {bind: examples/prices, last_value_property: product}
  examples.printing: {bind: examples/printing, max_deliveries: 3, redelivery_delay_ms: 100}
  examples.sales:
    bind: examples/sales
    forward_to:
      - {kind: queue, name: examples.warehouse}
      - {kind: queue, name: examples.fraud, selector: total > 1000}
  examples.warehouse: {}
  examples.fraud: {}
  Consumer.mail.VirtualTopic.signups: {}
  examples.audit:
    subscribes_to:
      - {kind: topic, name: VirtualTopic.signups}
topics:
  examples.quoted: {bind: examples/quoted}
  examples.weather.oslo: {bind: examples/weather/oslo, retain_count: 1}
  VirtualTopic.signups: {bind: examples/signups}
