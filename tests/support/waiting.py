import asyncio
import inspect


async def eventually(condition, timeout_s=60):
    """The first true result of `condition`, which may be async."""
    async with asyncio.timeout(timeout_s):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.02)
