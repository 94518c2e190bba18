from concurrent.futures import ThreadPoolExecutor


def together(calls):
    calls = list(calls)
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]
