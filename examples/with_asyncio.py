"""The same calls under asyncio, with sends that overlap.

Prints:
    one
    two
    three
"""

import asyncio

from waypost import aio


async def main() -> None:
    async with aio.InitialContext() as names:
        factory = await names.lookup("ConnectionFactory")

    async with factory.connect() as connection:
        session = connection.session()
        words = ["one", "two", "three"]
        confirmations = [await session.send_async("examples/words", word) for word in words]
        await asyncio.gather(*confirmations)
        async with session.consumer("examples/words") as consumer:
            async for message in consumer:
                print(message.body)
                if message.body == "three":
                    break


asyncio.run(main())
