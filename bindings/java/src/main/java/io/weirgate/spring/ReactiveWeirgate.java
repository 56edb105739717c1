package io.weirgate.spring;

import io.weirgate.ClientActions;
import io.weirgate.Decision;
import java.util.function.Function;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** The bean that stands for a WebFlux application's limits: its filter's, and those of its annotations. */
public final class ReactiveWeirgate extends ClientActions {
    private final Engines engines;

    ReactiveWeirgate(Engines engines) {
        super(engines.all());
        this.engines = engines;
    }

    /** What the limits have decided about a request so far. If it met none, it is allowed and has no limits. */
    public static Decision decision(ServerWebExchange exchange) {
        return Unlimited.decisionOf(ReactiveAdapter.latest(exchange));
    }

    /** Takes an action off the event loop, as in {@code weirgate.call(it -> it.reset("ann"))}. */
    public <T> Mono<T> call(Function<ClientActions, T> action) {
        return Mono.fromCallable(() -> action.apply(this)).subscribeOn(Schedulers.boundedElastic());
    }

    /** The metrics of {@code weirgate.policy} or {@code weirgate.limit}, in Prometheus's text format. */
    public String metrics() {
        return engines.filterMetrics();
    }
}
