queues:
  shop.orders: {bind: shop/orders}
topics:
  shop.billed: {bind: shop/billed}
