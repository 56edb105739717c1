package io.weirgate.spring;

import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.ServletContext;
import java.util.List;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationListener;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.core.env.Environment;
import org.springframework.security.authentication.event.AbstractAuthenticationFailureEvent;
import org.springframework.util.ClassUtils;
import org.springframework.web.context.request.RequestContextHolder;
import org.springframework.web.context.request.ServletRequestAttributes;

/** The beans of a servlet application. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
@Import(MvcConfiguration.class)
class ServletConfiguration {
    private static final String SECURITY = "org.springframework.security.web.FilterChainProxy";
    private static final int SECURITY_ORDER = -100;

    @Bean
    static ProxySetting weirgateProxySetting(Environment environment) {
        return new ProxySetting(environment);
    }

    @Bean
    Engines weirgateEngines(WeirgateProperties properties, ObjectProvider<RateLimitAttributes> attributes,
            ApplicationContext context) {
        return new Engines(properties, attributes.getIfAvailable() != null, context);
    }

    @Bean
    Weirgate weirgate(Engines engines) {
        return new Weirgate(engines);
    }

    @Bean
    RequestLimiter weirgateRequestLimiter(ProxySetting proxies, ObjectProvider<RateLimitAttributes> attributes,
            ObjectProvider<RateLimitSkip> skip, ObjectProvider<RefusalHandler> refusals) {
        return new RequestLimiter(
                proxies, attributes.getIfAvailable(), skip.getIfAvailable(), refusals.getIfAvailable());
    }

    @Bean
    FilterRegistrationBean<Filter> weirgateFilter(Engines engines, RequestLimiter limiter,
            WeirgateProperties properties) {
        RateLimitFilter filter = new RateLimitFilter(engines.forFilter(), limiter);
        boolean secured = ClassUtils.isPresent(SECURITY, null);
        Filter registered = secured ? BeforeSecurityFilter.handOver(filter) : filter;
        return registration(registered, properties.filterOrder(), engines);
    }

    @Bean
    SmartInitializingSingleton weirgateProxyCheck(Engines engines, ProxySetting proxies,
            ObjectProvider<ServletContext> context) {
        return () -> {
            if (engines.forFilter() != null) {
                context.ifAvailable(it -> proxies.check(engines.forFilter(), it));
            }
        };
    }

    private static FilterRegistrationBean<Filter> registration(Filter filter, int order, Engines engines) {
        FilterRegistrationBean<Filter> registration = new FilterRegistrationBean<>(filter);
        registration.setOrder(order);
        registration.setDispatcherTypes(DispatcherType.REQUEST);
        registration.setEnabled(engines.forFilter() != null);
        return registration;
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = SECURITY)
    static class Security {
        @Bean
        FilterRegistrationBean<Filter> weirgateBeforeSecurityFilter(Engines engines, RequestLimiter limiter,
                WeirgateProperties properties, Environment environment) {
            List<String> paths = properties.signInPaths();
            Filter filter = new BeforeSecurityFilter(new RateLimitFilter(engines.forFilter(), limiter), paths);
            int order = environment.getProperty("spring.security.filter.order", int.class, SECURITY_ORDER) - 1;
            FilterRegistrationBean<Filter> registration = registration(filter, order, engines);
            // A filter that is ordered before Spring Security already sees every request.
            registration.setEnabled(registration.isEnabled() && properties.filterOrder() > order);
            return registration;
        }

        @Bean
        ApplicationListener<AbstractAuthenticationFailureEvent> weirgateSignInFailures() {
            return failure -> {
                if (RequestContextHolder.getRequestAttributes() instanceof ServletRequestAttributes current) {
                    CompletionReporter.signInFailed(current.getRequest());
                }
            };
        }
    }
}
