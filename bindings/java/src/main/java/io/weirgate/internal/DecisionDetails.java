package io.weirgate.internal;

import io.weirgate.LimitStatus;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/** The parts of a decision that few callers ask for. The engine fills it in. */
final class DecisionDetails {
    final OptionalLong retryAfterMs;
    final Optional<String> ticket;
    final List<String> deniedBy;
    final List<LimitStatus> limits = new ArrayList<>();
    LimitStatus binding;

    DecisionDetails(long retryAfterMs, String ticket, String[] deniedBy) {
        this.retryAfterMs = retryAfterMs < 0 ? OptionalLong.empty() : OptionalLong.of(retryAfterMs);
        this.ticket = Optional.ofNullable(ticket);
        this.deniedBy = List.of(deniedBy);
    }

    void addLimit(String name, String rule, long limit, long remaining, long resetMs, boolean shadow, boolean binds) {
        LimitStatus status = new LimitStatus(name, rule, limit, remaining, resetMs, shadow);
        limits.add(status);
        if (binds) {
            binding = status;
        }
    }
}
