package io.weirgate.internal;

import io.weirgate.Decision;
import io.weirgate.LimitStatus;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/** A decision as the engine wrote it. Few callers ask for the details, so those are read on demand. */
final class EngineDecision implements Decision {
    private final Gate gate;
    private final Message answer;
    private final int status;
    private final boolean degraded;
    private final long delayMs;
    private Details details;

    private record Details(long retryAfterMs, List<String> tickets, List<String> deniedBy, List<LimitStatus> limits,
            LimitStatus binding) {
    }

    EngineDecision(Gate gate, Message answer) {
        this.gate = gate;
        this.answer = answer;
        status = (int) answer.number();
        degraded = answer.flag();
        delayMs = answer.number();
    }

    private synchronized Details details() {
        if (details == null) {
            long retryAfterMs = answer.number();
            List<String> tickets = answer.texts();
            List<String> deniedBy = answer.texts();
            List<LimitStatus> limits = new ArrayList<>();
            LimitStatus binding = null;
            while (answer.flag()) {
                LimitStatus limit = new LimitStatus(
                        answer.text(), answer.text(), answer.number(), answer.number(), answer.number(), answer.flag());
                limits.add(limit);
                binding = answer.flag() ? limit : binding;
            }
            details = new Details(retryAfterMs, tickets, deniedBy, List.copyOf(limits), binding);
        }
        return details;
    }

    @Override
    public int status() {
        return status;
    }

    @Override
    public boolean degraded() {
        return degraded;
    }

    @Override
    public long delayMs() {
        return delayMs;
    }

    @Override
    public OptionalLong retryAfterMs() {
        long wait = details().retryAfterMs();
        return wait < 0 ? OptionalLong.empty() : OptionalLong.of(wait);
    }

    @Override
    public List<String> deniedBy() {
        return details().deniedBy();
    }

    @Override
    public List<LimitStatus> limits() {
        return details().limits();
    }

    @Override
    public Optional<LimitStatus> binding() {
        return Optional.ofNullable(details().binding());
    }

    @Override
    public Optional<String> ticket() {
        return details().tickets().stream().findFirst();
    }

    @Override
    public boolean settle(Map<String, ?> settlement) {
        return ticket().map(ticket -> gate.settle(ticket, settlement)).orElse(false);
    }

    @Override
    public String toString() {
        return "Decision[status=" + status + ", degraded=" + degraded + ", limits=" + limits() + "]";
    }
}
