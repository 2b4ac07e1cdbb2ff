"""Many domains have an address only under `www.`."""

from webcensus.net.dns import Resolver
from webcensus.net.messages import Answer


async def look_up_with_www(resolver: Resolver, host: str, try_www: bool) -> tuple[Answer, str | None]:
    """The answer for a host, and the `www.` name if the answer is that one's."""
    answer = await resolver.look_up(host)
    if try_www and not answer.addresses and not answer.outcome.could_not_tell:
        www = await resolver.look_up(f"www.{host}")
        if www.addresses or www.outcome.could_not_tell:
            return www, f"www.{host}"
    return answer, None
