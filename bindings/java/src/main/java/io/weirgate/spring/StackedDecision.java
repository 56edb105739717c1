package io.weirgate.spring;

import io.weirgate.Decision;
import io.weirgate.LimitStatus;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.Stream;

/** What a handler sees of a request that passed the policy and then met an annotation. */
record StackedDecision(Decision earlier, Decision later) implements Decision {
    @Override
    public int status() {
        return later.status();
    }

    @Override
    public boolean degraded() {
        return allowed() && (earlier.degraded() || later.degraded());
    }

    @Override
    public long delayMs() {
        return earlier.delayMs() + later.delayMs();
    }

    @Override
    public OptionalLong retryAfterMs() {
        return later.retryAfterMs();
    }

    @Override
    public List<String> deniedBy() {
        return later.deniedBy();
    }

    @Override
    public List<LimitStatus> limits() {
        return Stream.concat(earlier.limits().stream(), later.limits().stream()).toList();
    }

    @Override
    public Optional<LimitStatus> binding() {
        Stream<LimitStatus> both = Stream.concat(later.binding().stream(), earlier.binding().stream());
        return allowed() ? both.min(Comparator.comparingLong(LimitStatus::remaining)) : later.binding();
    }

    @Override
    public Optional<String> ticket() {
        return later.ticket().or(earlier::ticket);
    }

    @Override
    public boolean settle(Map<String, ?> settlement) {
        boolean wasOpen = earlier.settle(settlement);
        return later.settle(settlement) || wasOpen;
    }
}
