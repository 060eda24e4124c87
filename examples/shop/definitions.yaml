queues:
  shop.orders: {bind: shop/orders, trace_property: reference}
topics:
  shop.billed: {bind: shop/billed}
