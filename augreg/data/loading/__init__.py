"""The loader. Every batch takes one chain: keys → fetch → prepare → transfer → finish.

loader.py      the public class: its arguments, its state, and the loop that yields batches
position.py    which epoch and batch come next. listening.py hears `set_epoch` on a user's sampler
order.py       keys: each batch's indexes, and the keys of their draws. replay.py resumes a random sampler
chain.py       the other four stages. fetch.py reads data sets, and transfer.py talks to the device
schedule.py    which stage runs where, on the three executors of executors.py
adapters/      what Accelerate and Lightning need in order to rebuild a loader
"""
