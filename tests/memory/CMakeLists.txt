gptsmith_test(memory gptsmith_memory)
