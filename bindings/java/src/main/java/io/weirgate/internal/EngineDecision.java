package io.weirgate.internal;

import io.weirgate.Decision;
import io.weirgate.LimitStatus;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;

/** A decision as the engine wrote it. Few callers ask for the details, so those are read on demand. */
final class EngineDecision implements Decision {
    private final Engine engine;
    private final RawDecision raw;
    /** The previous engine's decision, which settles its own ticket; or null. */
    private final Decision earlier;
    private volatile DecisionDetails details;

    EngineDecision(Engine engine, RawDecision raw, Decision earlier) {
        this.engine = engine;
        this.raw = raw;
        this.earlier = earlier;
    }

    private DecisionDetails details() {
        if (details == null) {
            details = Native.details(raw.encoded());
        }
        return details;
    }

    @Override
    public int status() {
        return raw.status();
    }

    @Override
    public boolean degraded() {
        return raw.degraded();
    }

    @Override
    public long delayMs() {
        return raw.delayMs();
    }

    @Override
    public OptionalLong retryAfterMs() {
        return details().retryAfterMs;
    }

    @Override
    public List<String> deniedBy() {
        return details().deniedBy;
    }

    @Override
    public List<LimitStatus> limits() {
        return List.copyOf(details().limits);
    }

    @Override
    public Optional<LimitStatus> binding() {
        return Optional.ofNullable(details().binding);
    }

    @Override
    public OptionalLong remaining() {
        return raw.remaining() < 0 ? OptionalLong.empty() : OptionalLong.of(raw.remaining());
    }

    @Override
    public Optional<String> ticket() {
        // Reading the details takes three times as long as deciding.
        return raw.hasTicket() ? details().ticket : Optional.empty();
    }

    @Override
    public boolean settle(Map<String, ?> settlement) {
        boolean wasOpen = earlier != null && earlier.settle(settlement);
        return hasOwnTicket() && engine.settle(ticket().get(), settlement).await() || wasOpen;
    }

    @Override
    public CompletableFuture<Boolean> settleAsync(Map<String, ?> settlement) {
        CompletableFuture<Boolean> nothing = CompletableFuture.completedFuture(false);
        CompletableFuture<Boolean> own = hasOwnTicket() ? engine.settle(ticket().get(), settlement).future() : nothing;
        return own.thenCombine(earlier == null ? nothing : earlier.settleAsync(settlement), Boolean::logicalOr);
    }

    private boolean hasOwnTicket() {
        return ticket().isPresent() && (earlier == null || !ticket().equals(earlier.ticket()));
    }

    @Override
    public String toString() {
        return "Decision[status=" + status() + ", degraded=" + degraded() + ", limits=" + limits() + "]";
    }
}
